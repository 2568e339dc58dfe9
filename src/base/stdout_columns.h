// The width of the terminal that results go to.
#pragma once

namespace plait {

int stdout_columns();  // It is 0 if the standard output is no terminal, or its width is not known.

}  // namespace plait
