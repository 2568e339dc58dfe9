// Writes to stderr without depending on its reader. A pipe that nobody reads, a paused terminal or
// a closed descriptor must neither stop the process nor end it with SIGPIPE.
#pragma once
#include <string_view>

namespace plait {

// While stderr is healthy, the text has been written when this returns. While it is blocked, up to
// 1 MiB waits for it and the rest is dropped, which a later line reports. Any thread may call it.
void write_to_stderr(std::string_view text);

// Waits for what is unwritten, as long as the reader keeps up. exit() does this by itself.
void flush_stderr();

}  // namespace plait
