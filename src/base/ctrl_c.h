// Turns Ctrl-C into a flag that can be polled, where it would end the process.
#pragma once

namespace plait {

// Ctrl-C is caught for as long as this object lives. There may be one at a time.
class CtrlC {
 public:
  CtrlC();
  ~CtrlC();
  CtrlC(const CtrlC&) = delete;
  CtrlC& operator=(const CtrlC&) = delete;

  bool was_pressed() const;

 private:
  void (*previous_handler_)(int);
};

}  // namespace plait
