// One thread for each element of C, which is m x k. A is m x n, and all are row-major.
// Threads that are neighbours in x take neighbouring columns of C.

// B is n x k. At each step, neighbouring threads read neighbouring values of B.
extern "C" __global__ void a_times_b(const double* a, const double* b, double* c,
                                     int m, int n, int k) {
  int column = blockIdx.x * blockDim.x + threadIdx.x;
  int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row >= m || column >= k) return;
  double total = 0;
  for (int p = 0; p < n; ++p) total += a[row * n + p] * b[p * k + column];
  c[row * k + column] = total;
}

// B is stored transposed, as k x n. Neighbouring threads read values that are a whole row apart.
extern "C" __global__ void a_times_bt(const double* a, const double* bt, double* c,
                                      int m, int n, int k) {
  int column = blockIdx.x * blockDim.x + threadIdx.x;
  int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row >= m || column >= k) return;
  double total = 0;
  for (int p = 0; p < n; ++p) total += a[row * n + p] * bt[column * n + p];
  c[row * k + column] = total;
}
