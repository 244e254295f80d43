// The headers that a generated nest may use. ops/codegen/cuda_nest.py writes the nest as a struct
// with a method `run(block)`, which the kernel in single.cu, siblings.cu or resident.cu calls.
#pragma once
#include "common/failure.cuh"
#include "nest/combiners.cuh"
#include "nest/indices.cuh"
#include "nest/merge.cuh"
#include "ptx/dependent_launch.cuh"
