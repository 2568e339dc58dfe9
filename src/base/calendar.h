// Dates and times as text.
#pragma once
#include <chrono>
#include <string>

namespace plait {

// strftime in the machine's time zone. Empty if the result would pass 4 KiB.
std::string format_local_time(std::chrono::system_clock::time_point time,
                              const std::string& format);

}  // namespace plait
