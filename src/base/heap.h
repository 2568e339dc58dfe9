// The allocator's free memory.
#pragma once

namespace plait {

// Hands it back to the system, where the allocator would otherwise keep it resident.
void release_free_memory();

}  // namespace plait
