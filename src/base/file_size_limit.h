// A write past `ulimit -f` ends the process with SIGXFSZ, unless that is ignored.
#pragma once

namespace plait {

// From now on such a write only fails, as on a full disk. A handler of the program's own stays.
void survive_file_size_limit();

}  // namespace plait
