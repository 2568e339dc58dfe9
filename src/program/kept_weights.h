// What the passes that divide a program between devices share.
#pragma once
#include "program/program.h"

namespace plait::program {

// `part` has no weights yet, and its ops name those of `whole`. This gives it a list of its own.
void keep_own_weights(const Program& whole, Program& part);

}  // namespace plait::program
