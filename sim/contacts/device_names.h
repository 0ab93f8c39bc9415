#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "sim/base/time.h"
#include "sim/contacts/contacts.h"
#include "sim/io/tables/table_reader.h"

namespace starling {

/// The devices that a file names, indexed in the order that they appear.
class DeviceNames {
 public:
  /// "7", "07" and "7.0" are one device; pandas and spreadsheets write all three. So are
  /// names that differ only in their Unicode form.
  static std::string canonical(std::string name);

  int index_of(std::string name);
  int size() const { return static_cast<int>(names_.size()); }
  const std::string& name(int index) const { return names_[index]; }
  const std::optional<std::int64_t>& number(int index) const { return numbers_[index]; }

  /// The id of each index in `present`. Integers are kept if all are below `devices`. Otherwise ids
  /// count up from 0: numbers first, by value, then other names, with client_2 before client_10.
  std::vector<DeviceId> assign_ids(std::vector<int> present, int devices) const;
  std::vector<DeviceId> assign_ids(int devices) const;
  /// The same for classes and categories, whose text is sorted by its bytes, as in scikit-learn.
  std::vector<int> assign_codes(std::vector<int> present, int codes) const;
  std::vector<int> assign_codes(int codes) const { return assign_codes(indices(), codes); }
  std::map<std::string, DeviceId> by_name(const std::vector<DeviceId>& ids) const;
  /// It says which two of these names differ only in letter case or the like, if any do.
  std::optional<std::string> look_alikes(const std::vector<int>& present) const;
  std::vector<int> indices() const;

 private:
  using Comparison = int (*)(const char*, const char*);

  std::vector<int> number_in_order(std::vector<int> present, int kept_below,
                                   Comparison compare) const;

  std::vector<std::string> names_;
  std::vector<std::optional<std::int64_t>> numbers_;
  std::unordered_map<std::string, int> indices_;
};

/// The index of the device that a cell names. A cell that lost its name is an InputError.
int device_in_cell(DeviceNames& names, const std::string& cell, const Location& where);
/// The same at a reader's row, whose place is looked up only for an error.
int device_in_cell(DeviceNames& names, const std::string& cell, const TableReader& row);

}  // namespace starling
