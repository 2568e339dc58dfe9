#include "program/compile.h"

namespace plait::program {

Program compile(Program recorded) {
  fuse(recorded);
  split_output_stage(recorded);
  assign_cache_groups(recorded);
  assign_buffers(recorded);
  return recorded;
}

}  // namespace plait::program
