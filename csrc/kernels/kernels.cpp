// Compiled once for each instruction set. The table is the only symbol that leaves this file.
#include "kernels/attention.h"
#include "kernels/matmul.h"
#include "kernels/rowwise.h"
#include "kernels/screen.h"

namespace toyfast {

extern const Kernels TOYFAST_KERNELS = {matmul,       normalize,  attend,     rotate,       argmax,
                                        exponentiate, sum_blocks, tally_from, encode_strip, bound_panels};

}  // namespace toyfast
