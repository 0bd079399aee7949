// A tensor's address, sizes and strides as one value, which a kernel indexes as a[i][j].
#pragma once

#include "core.h"

namespace at {

template <class T>
struct DefaultPtrTraits {};
template <class T>
struct RestrictPtrTraits {};

template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct GenericPackedTensorAccessor {
  T* first;
  Index sizes_[N];
  Index strides_[N];

  HARNESS_ANYWHERE T* data() const { return first; }
  HARNESS_ANYWHERE Index size(Index axis) const { return sizes_[axis]; }
  HARNESS_ANYWHERE Index stride(Index axis) const { return strides_[axis]; }
  HARNESS_ANYWHERE decltype(auto) operator[](Index at) const {
    if constexpr (N == 1) {
      return first[at * strides_[0]];
    } else {
      GenericPackedTensorAccessor<T, N - 1, Traits, Index> row{first + at * strides_[0], {}, {}};
      for (size_t axis = 1; axis < N; ++axis) {
        row.sizes_[axis - 1] = sizes_[axis];
        row.strides_[axis - 1] = strides_[axis];
      }
      return row;
    }
  }
};

template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<T, N, Traits, int32_t>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<T, N, Traits, int64_t>;

}  // namespace at
