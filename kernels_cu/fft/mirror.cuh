// The symmetry of a real signal's spectrum: the term at -k is the conjugate of that at k.
#pragma once

// A batch of spectra is a contiguous array of shape [batch, planes, rows, columns]. This takes the
// number of a row within all of it, and gives that of the row with the opposite frequencies.
DEVICE i64 opposite_row(i64 number, i64 planes, i64 rows) {
  const i64 row = peel(number, rows), plane = peel(number, planes), spectrum = number;
  return (spectrum * planes + (plane ? planes - plane : 0)) * rows + (row ? rows - row : 0);
}
