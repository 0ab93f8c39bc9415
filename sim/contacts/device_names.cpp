#include "sim/contacts/device_names.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "sim/base/log.h"
#include "sim/io/strings.h"
#include "sim/io/tables/table_reader.h"

namespace starling {
namespace {

/// A spreadsheet shows and saves a number of 12 digits or more as 1.23457E+11.
bool is_rounded_id(const std::string& cell) {
  const std::size_t exponent = cell.find("E+");
  return exponent <= 7 && parse_number(cell).value_or(0) >= 1e11;
}

/// Empty if the cell is a sound name.
std::string fault_of_name(const std::string& cell) {
  if (cell.empty()) return "a device id is empty";
  if (is_lost_name(cell))
    return text(
        "the device id {} stands for a missing value; remove the row, or if that is its "
        "name, rename the device",
        quote(cell));
  if (is_rounded_id(cell))
    return text(
        "the device id {} was rounded by a spreadsheet, so several devices may share it; "
        "save the ids as text",
        quote(cell));
  return "";
}

}  // namespace

std::string DeviceNames::canonical(std::string name) {
  if (std::ranges::any_of(name, [](unsigned char letter) { return letter >= 0x80; }))
    return composed_form(name);
  // NumPy saves 7 as 7.0e+00. Without the sign, 7e00 may be a hexadecimal address.
  if (name.find('+', 1) != std::string::npos) {
    const std::optional<long double> number = parse_number(name);
    if (number && std::abs(*number) < 1e18 && *number == std::floor(*number))
      return std::to_string(static_cast<std::int64_t>(*number));
  }
  const std::size_t mark = name.find_first_of(".,");
  const bool whole =
      mark == std::string::npos || (mark + 1 < name.size() && mark + 4 != name.size() &&
                                    name.find_first_not_of('0', mark + 1) == std::string::npos);
  if (const auto id = parse_integer(std::string_view(name).substr(0, mark)); id && whole) {
    name = std::to_string(*id);
  }
  return name;
}

int DeviceNames::index_of(std::string name) {
  const auto [place, is_new] = indices_.try_emplace(canonical(std::move(name)), size());
  if (is_new) {
    names_.push_back(place->first);
    numbers_.push_back(parse_integer(place->first));
  }
  return place->second;
}

std::vector<DeviceId> DeviceNames::assign_ids(std::vector<int> present, int devices) const {
  // Names of one length are padded already, or are addresses whose digits are no numbers.
  const bool have_one_length = std::ranges::all_of(
      present, [&](int index) { return names_[index].size() == names_[present.front()].size(); });
  return number_in_order(std::move(present), devices, have_one_length ? strcmp : strverscmp);
}

std::vector<int> DeviceNames::assign_codes(std::vector<int> present, int codes) const {
  return number_in_order(std::move(present), codes, strcmp);
}

std::vector<int> DeviceNames::number_in_order(std::vector<int> present, int kept_below,
                                              Comparison compare) const {
  std::ranges::sort(present, [&](int one, int other) {
    if (numbers_[one] || numbers_[other])
      return std::pair(!numbers_[one], numbers_[one]) <
             std::pair(!numbers_[other], numbers_[other]);
    return compare(names_[one].c_str(), names_[other].c_str()) < 0;
  });
  if (const std::optional<std::string> alike = look_alikes(present))
    log_warning(*alike + ", but count as two; spell them the same if they are one");
  const bool keep = std::ranges::all_of(
      present, [&](int index) { return numbers_[index] >= 0 && numbers_[index] < kept_below; });
  std::vector<DeviceId> ids(names_.size(), kNobody);
  for (DeviceId rank = 0; rank < std::ssize(present); ++rank)
    ids[present[rank]] = keep ? static_cast<DeviceId>(*numbers_[present[rank]]) : rank;
  return ids;
}

std::vector<DeviceId> DeviceNames::assign_ids(int devices) const {
  return assign_ids(indices(), devices);
}

std::vector<int> DeviceNames::indices() const {
  std::vector<int> all(names_.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::map<std::string, DeviceId> DeviceNames::by_name(const std::vector<DeviceId>& ids) const {
  std::map<std::string, DeviceId> named;
  for (int index = 0; index < size(); ++index) {
    if (ids[index] != kNobody) named[names_[index]] = ids[index];
  }
  return named;
}

std::optional<std::string> DeviceNames::look_alikes(const std::vector<int>& present) const {
  if (std::ranges::all_of(present, [&](int index) { return numbers_[index].has_value(); }))
    return std::nullopt;
  std::map<std::string, int> first_with;
  for (const int index : present) {
    std::string plain = folded_form(names_[index]);
    if (plain.ends_with('.')) plain.pop_back();
    const auto [first, is_new] = first_with.emplace(std::move(plain), index);
    if (is_new) continue;
    return text("the names {} and {} look alike", quote(names_[first->second]),
                quote(names_[index]));
  }
  return std::nullopt;
}

int device_in_cell(DeviceNames& names, const std::string& cell, const Location& where) {
  if (const std::string fault = fault_of_name(cell); !fault.empty()) throw InputError(where, fault);
  return names.index_of(cell);
}

int device_in_cell(DeviceNames& names, const std::string& cell, const TableReader& row) {
  return fault_of_name(cell).empty() ? names.index_of(cell)
                                     : device_in_cell(names, cell, row.where());
}

}  // namespace starling
