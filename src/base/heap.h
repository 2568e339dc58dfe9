// Keeps the allocator from holding on to memory that the program has freed.
#pragma once

namespace plait {

// Hands free memory back to the system, where the allocator would otherwise keep it resident.
void release_free_memory();

// From now on, large blocks go back to the system as they are freed. This affects the whole
// process, so it is for the commands and not for the libraries.
void release_large_blocks_when_freed();

// Under `ulimit -v`, stops the allocator from reserving 64 MiB of address space for each thread.
// Otherwise it does nothing.
void fit_heap_to_address_space_limit();

}  // namespace plait
