// Choosing a build of the kernels at run time.
#pragma once

#include <string>
#include <vector>

#include "kernels/kernels.h"

namespace toyfast {

struct Isa {
  std::string name;
  const Kernels* kernels;
};

// The instruction sets that this CPU can run, fastest first.
std::vector<Isa> available_isas();
const Kernels& kernels_for(const std::string& isa);
// Whether this CPU widens 16-bit weights on other units than its multiply-adds use.
bool widening_is_free();

}  // namespace toyfast
