// Turns a spec and its tensors into a program.
#pragma once

#include "model/quantize.h"
#include "model/spec.h"
#include "model/tensor_finder.h"
#include "program/program.h"

namespace isotone {

// Matrices that read the same value are adjacent, so that a backend can fuse them. After the last
// mixer, only the rows whose output is wanted go on.
Program lower(const ModelSpec& spec, TensorFinder& tensors, const Quantizer& quantizer);

}  // namespace isotone
