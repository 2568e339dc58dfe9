// The functions of api.js, through which all calls of WebGPU go. Its objects are named by positive
// handles.
#pragma once
#include <array>
#include <cstdint>

namespace plait::backend::webgpu {

struct AdapterFacts {
  std::uint32_t kind;  // A gpu::DeviceKind.
  std::uint32_t has_packed_dot;
  std::uint32_t subgroup_size;
  std::uint32_t memory_mib;
  std::array<char, 256> name;
};

// A recording is a list of words: each of these, followed by its operands. An address is one in
// main memory, and every other place is a buffer and an offset.
enum class Step : std::uint32_t {
  dispatch,  // Pipeline, three counts of groups, and a count of bindings, each a place and a size.
  copy,      // From a place, to a place, bytes.
  fill,      // A place, bytes, a word.
  write,     // From an address, to a place, bytes, and 0 or the address of a lower count of words.
  read,      // From a place, to an address, bytes. wait() completes it.
};

inline constexpr int kUniformBuffer = 0;  // In a dispatch, this handle is the recording's uniforms.

extern "C" {
// Suspends the stack until the task that was last started ends, and lets the event loop run.
// Returns the task's result, or -1 if it failed. It needs JSPI.
int webgpu_await();
void webgpu_failure(char* text, int room);

// These start a task, unless they return false. The last three's tasks fail only with the device.
bool webgpu_describe(AdapterFacts* facts);                   // It is false if there is no JSPI.
void webgpu_open(bool wants_subgroups, double patience_ms);  // Gives a device.
void webgpu_allocate(int device, std::uint32_t bytes);  // Gives a buffer, or 0 if there is no room.
bool webgpu_submit(int recording);                      // It may have to wait for pipelines.
bool webgpu_wait(int device, int latest);

// `writable` has a bit for each of the storage bindings. It compiles in the background.
int webgpu_pipeline(int device, const char* wgsl, int bindings, std::uint32_t writable);
int webgpu_record(int device, const std::uint32_t* steps, int step_words,
                  const std::uint32_t* uniforms, int uniform_words);
// Submitted work may go on using the object.
void webgpu_free(int handle);
// Drops the pending reads into this memory, which is about to be freed.
void webgpu_forget(int device, const void* address, std::uint32_t bytes);
}

}  // namespace plait::backend::webgpu
