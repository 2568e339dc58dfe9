// An open device, and the objects that are made on it.
#pragma once
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "backend/gpu/driver_rules.h"
#include "backend/webgpu/shader.h"

namespace plait::backend::webgpu {

// Owns an object of api.js.
class Handle {
 public:
  explicit Handle(int id) : id_(id) {}
  ~Handle();
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  int id() const { return id_; }

 private:
  int id_;
};

std::string last_failure();  // That of api.js's last task.

class Context {
 public:
  Context(int device, gpu::DeviceInfo its_info, const Extensions& extensions);

  int device() const { return device_.id(); }
  int await();  // Returns the result of the task that was last started, or loses the device.

  std::unique_ptr<Handle> allocate(std::int64_t bytes, std::string_view purpose);
  int pipeline_for(const Shader& shader);

  const gpu::DeviceInfo info;
  gpu::Health health;

 private:
  Handle device_;
  Extensions extensions_;
  std::map<std::vector<std::uint32_t>, Handle> pipelines_;
};

// WebGPU keeps no buffer mapped while it is in use. So upload and readback memory is ordinary
// memory, which commands write to the device and read from it. It has a buffer on the device only
// if a kernel binds it.
class Buffer final : public gpu::Buffer {
 public:
  Buffer(Context& context, std::int64_t bytes, gpu::Memory memory, std::string_view purpose);
  ~Buffer() override;

  std::int64_t bytes() const override { return bytes_; }
  std::byte* host() const override { return host_.get(); }
  int on_device() const;

 private:
  Context& context_;
  std::int64_t bytes_;
  std::string purpose_;
  std::unique_ptr<std::byte[]> host_;
  mutable std::unique_ptr<Handle> on_device_;
};

}  // namespace plait::backend::webgpu
