#include "models/backend/cpu/compiler/view.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace starling::compiler {

Index View::count() const {
  return std::accumulate(sizes.begin(), sizes.end(), Index{1}, std::multiplies());
}

bool View::is_contiguous() const {
  Index wanted = 1;
  for (Index axis = axes(); axis-- > 0; wanted *= sizes[axis]) {
    if (sizes[axis] != 1 && strides[axis] != wanted) return false;
  }
  return !is_literal();
}

bool View::operator==(const View& other) const {
  if (buffer != other.buffer || literal != other.literal || offset != other.offset ||
      sizes != other.sizes)
    return false;
  for (Index axis = 0; axis < axes(); ++axis) {
    if (sizes[axis] > 1 && strides[axis] != other.strides[axis]) return false;
  }
  return true;
}

Extents View::order() const { return common_order({this, 1}); }

std::pair<Index, Index> View::reach() const {
  std::pair ends{offset, offset};
  for (Index axis = 0; axis < axes(); ++axis)
    (strides[axis] < 0 ? ends.first : ends.second) += (sizes[axis] - 1) * strides[axis];
  return ends;
}

View View::expanded(const Extents& wanted) const {
  View wide = *this;
  if (std::ssize(wanted) < axes()) throw std::invalid_argument("an array has too many axes");
  wide.sizes.insert(wide.sizes.begin(), wanted.size() - sizes.size(), 1);
  wide.strides.insert(wide.strides.begin(), wanted.size() - sizes.size(), 0);
  for (std::size_t axis = 0; axis < wanted.size(); ++axis) {
    if (wide.sizes[axis] == wanted[axis]) continue;
    if (wide.sizes[axis] != 1) throw std::invalid_argument("the sizes of two arrays differ");
    wide.sizes[axis] = wanted[axis];
    wide.strides[axis] = 0;
  }
  return wide;
}

View View::without_repeats() const {
  View narrow = *this;
  for (Index axis = 0; axis < axes(); ++axis) {
    if (strides[axis] == 0) narrow.sizes[axis] = std::min<Index>(sizes[axis], 1);
  }
  return narrow;
}

View View::permuted(const Extents& order) const {
  View moved = *this;
  for (Index axis = 0; axis < axes(); ++axis) {
    moved.sizes[axis] = sizes[order[axis]];
    moved.strides[axis] = strides[order[axis]];
  }
  return moved;
}

View View::transposed() const {
  Extents order = plain_order(axes());
  std::swap(order[axes() - 2], order.back());
  return permuted(order);
}

View View::narrowed(Index axis, Index first, Index length) const {
  View part = *this;
  part.offset += first * strides[axis];
  part.sizes[axis] = length;
  return part;
}

View View::reversed(Index axis) const {
  View turned = narrowed(axis, sizes[axis] - 1, sizes[axis]);
  turned.strides[axis] *= -1;
  return turned;
}

View View::unsqueezed(Index axis) const {
  View more = *this;
  more.sizes.insert(more.sizes.begin() + axis, 1);
  more.strides.insert(more.strides.begin() + axis, 0);
  return more;
}

View View::squeezed(Index axis) const {
  View fewer = *this;
  fewer.sizes.erase(fewer.sizes.begin() + axis);
  fewer.strides.erase(fewer.strides.begin() + axis);
  return fewer;
}

std::optional<View> View::reshaped(const Extents& wanted) const {
  View runs = *this;
  merge_axes(std::array{&runs});
  View made = *this;
  made.sizes = wanted;
  made.strides.assign(wanted.size(), 0);
  if (made.count() != count()) throw std::invalid_argument("a shape has another count of numbers");
  // Each new axis takes a factor of one run, from the innermost on.
  for (Index axis = made.axes(); axis-- > 0;) {
    if (wanted[axis] <= 1) continue;
    if (runs.sizes.back() % wanted[axis] != 0) return std::nullopt;
    made.strides[axis] = runs.strides.back();
    runs.strides.back() *= wanted[axis];
    runs.sizes.back() /= wanted[axis];
    if (runs.sizes.back() == 1) runs = runs.squeezed(runs.axes() - 1);
  }
  return made;
}

Extents plain_order(Index axes) {
  Extents order(axes);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Extents dense_strides(const Extents& sizes, const Extents& order) {
  Extents strides(sizes.size());
  Index next = 1;
  for (Index place = std::ssize(order); place-- > 0;) {
    strides[order[place]] = next;
    next *= std::max<Index>(sizes[order[place]], 1);
  }
  return strides;
}

Extents common_order(std::span<const View> operands) {
  // Of equals, one that is not in PyTorch's order has that from a kernel which wants it.
  boost::container::small_vector<const View*, 4> voters;
  for (const View& operand : operands) voters.push_back(&operand);
  std::ranges::stable_sort(voters, std::greater(), [](const View* view) {
    return std::pair(view->distinct_count(), !view->without_repeats().is_contiguous());
  });
  const auto is_inside = [&](Index one, Index other) -> std::optional<bool> {
    for (const View* view : voters) {
      const Index first = view->sizes[one] == 1 ? 0 : std::abs(view->strides[one]);
      const Index second = view->sizes[other] == 1 ? 0 : std::abs(view->strides[other]);
      if (first != 0 && second != 0 && first != second) return first < second;
    }
    return std::nullopt;
  };
  Extents order = plain_order(operands.front().axes());
  for (Index next = 1; next < std::ssize(order); ++next) {
    Index place = next;
    for (Index earlier = next - 1; earlier >= 0; --earlier) {
      const std::optional<bool> goes_after = is_inside(order[earlier], order[next]);
      if (goes_after == false) break;
      if (goes_after) place = earlier;
    }
    std::rotate(order.begin() + place, order.begin() + next, order.begin() + next + 1);
  }
  return order;
}

bool lie_alike(const View& one, const View& other, Index but_for) {
  for (Index axis = -one.axes(); axis < 0; ++axis) {
    if (axis != but_for && one.size(axis) > 1 && one.stride(axis) != other.stride(axis))
      return false;
  }
  return true;
}

void merge_axes(std::span<View* const> views) {
  for (Index axis = views.front()->axes(); axis-- > 0;) {
    const bool is_lone = views.front()->sizes[axis] == 1;
    const auto runs_on = [&](const View* view) {
      return view->strides[axis] == view->sizes[axis + 1] * view->strides[axis + 1];
    };
    if (!is_lone && (axis + 1 == views.front()->axes() || !std::ranges::all_of(views, runs_on)))
      continue;
    for (View* view : views) {
      if (!is_lone) view->sizes[axis + 1] *= view->sizes[axis];
      view->sizes.erase(view->sizes.begin() + axis);
      view->strides.erase(view->strides.begin() + axis);
    }
  }
}

}  // namespace starling::compiler
