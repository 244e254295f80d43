// All that a generated nest may use. ops/codegen/cuda_nest.py writes its `run(block)`.
#pragma once
#include "common/failure.cuh"
#include "nest/combiners.cuh"
#include "nest/indices.cuh"
#include "nest/merge.cuh"
#include "ptx/dependent_launch.cuh"
