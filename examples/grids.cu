// A thread finds its place from its block's place in the grid and its own place in the block.
// x goes with the last axis, so that neighbouring threads touch neighbouring memory.

// Writes 100 * row + column into each element of a matrix.
extern "C" __global__ void label_2d(int* matrix, int rows, int columns) {
  int column = blockIdx.x * blockDim.x + threadIdx.x;
  int row = blockIdx.y * blockDim.y + threadIdx.y;
  // Without this check, a thread past the last column would write into the next row, and one
  // past the last row into memory that is not the matrix's.
  if (row < rows && column < columns) matrix[row * columns + column] = 100 * row + column;
}

// Writes 10000 * layer + 100 * row + column into each element of a stack of matrices.
extern "C" __global__ void label_3d(int* stack, int layers, int rows, int columns) {
  int column = blockIdx.x * blockDim.x + threadIdx.x;
  int row = blockIdx.y * blockDim.y + threadIdx.y;
  int layer = blockIdx.z * blockDim.z + threadIdx.z;
  if (layer < layers && row < rows && column < columns) {
    stack[(layer * rows + row) * columns + column] = 10000 * layer + 100 * row + column;
  }
}

// As label_2d, for a grid of any height: a thread steps down by that height until the rows end.
extern "C" __global__ void label_tall(int* matrix, int rows, int columns) {
  int column = blockIdx.x * blockDim.x + threadIdx.x;
  if (column >= columns) return;
  int grid_height = gridDim.y * blockDim.y;
  for (int row = blockIdx.y * blockDim.y + threadIdx.y; row < rows; row += grid_height) {
    matrix[row * columns + column] = 100 * row + column;
  }
}
