// How sockets differ between platforms.
#pragma once

namespace plait {

// Without SO_REUSEADDR, a server cannot restart on its port for a minute. On Windows it can, and
// the option would let it share the port of one that is still running.
bool listeners_need_address_reuse();

}  // namespace plait
