// C = A B with one thread for each element of C. A is m x n, B is n x k, and all are row-major.
extern "C" __global__ void naive(const double* a, const double* b, double* c,
                                 long long m, long long n, long long k) {
  long long column = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (column >= k) return;  // the grid was rounded up

  // A grid is at most 65,535 blocks high. In a taller C, a thread takes several rows.
  long long grid_height = gridDim.y * blockDim.y;
  for (long long row = blockIdx.y * blockDim.y + threadIdx.y; row < m; row += grid_height) {
    double total = 0;
    for (long long p = 0; p < n; ++p) total += a[row * n + p] * b[p * k + column];
    c[row * k + column] = total;
  }
}
