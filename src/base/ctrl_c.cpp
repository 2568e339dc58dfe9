#include "base/ctrl_c.h"

#include <atomic>
#include <csignal>

namespace plait {
namespace {

std::atomic<bool> ctrl_c_was_pressed;

void note_ctrl_c(int /*signal*/) {
  std::signal(SIGINT, note_ctrl_c);  // Windows resets the handler each time.
  ctrl_c_was_pressed = true;
}

}  // namespace

CtrlC::CtrlC() {
  ctrl_c_was_pressed = false;
  previous_handler_ = std::signal(SIGINT, note_ctrl_c);
}

CtrlC::~CtrlC() { std::signal(SIGINT, previous_handler_); }

bool CtrlC::was_pressed() const { return ctrl_c_was_pressed; }

}  // namespace plait
