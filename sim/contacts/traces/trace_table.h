#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/contacts/contacts.h"
#include "sim/contacts/device_names.h"
#include "sim/contacts/mobility/recordings/fixes.h"
#include "sim/io/tables/table_reader.h"
#include "sim/io/timestamp.h"
#include "sim/io/units.h"
#include "sim/settings/settings.h"

namespace starling {

// What the tables of contacts and of positions share.

struct Heading {
  std::string name;                 ///< Without case, spaces or punctuation.
  std::optional<long double> unit;  ///< Where it gives one, as in "start (ms)".
};

Heading read_heading(const std::string& cell, int column, Dimension dimension);

/// A reader that stands on the first row near the top that `is_header`, under any separator.
std::optional<TableReader> find_header_row(
    std::string_view content, const std::string& source,
    const std::function<bool(const std::vector<std::string>&)>& is_header);

struct HeaderlessTable {
  TableReader reader;  ///< Its next row is the first of the data.
  std::size_t width = 0;
};

/// For a file whose columns the config lists. A title or a header may stand above the data,
/// and the caller should warn of it.
HeaderlessTable find_headerless_table(std::string_view content, const std::string& source,
                                      std::size_t listed_columns, int time_column,
                                      std::string_view time_name);

/// Refuses a row that is wider than its table, or that ends before the last column in use.
void check_row_width(const TableReader& row, std::size_t width, int last_used_column);

/// The parameter `time_unit`.
Time read_time_unit(const Settings& settings);
/// Refuses a `time_unit` other than the default in which none of the table's times were read.
void require_use_of_unit(Time given, bool is_used, const TableReader& table);
/// A cell that counts `unit`s, or nothing if it is not a number.
std::optional<Time> read_time_amount(TableReader& row, std::size_t column, Time unit);

Parameter date_order_parameter();
DateOrder read_date_order(const Settings& settings);

/// A table has dates such as 01/02/2024, and none that shows whether the day comes first.
class UnknownDateOrder : public InputError {
 public:
  using InputError::InputError;
};

/// Reads a table's instants. They must be all numbers, all dates, or all dates with a time zone.
class TableClock {
 public:
  explicit TableClock(DateOrder given)
      : order_(given), is_order_idle_(given != DateOrder::kUnknown) {}

  Time instant(TableReader& row, std::size_t column, Time unit);
  /// Nothing if `stamp` is not a date.
  std::optional<Time> date(const TableReader& row, std::string_view stamp);
  bool has_numbers() const { return style_ == kNumber; }
  /// Refuses a `date_order` that no date needed.
  void require_use_of_date_order(const std::string& source) const;

 private:
  static constexpr std::string_view kNumber = "a number";

  Time in_one_style(const TableReader& row, Time time, std::string_view style);

  std::string_view style_;
  DateOrder order_;
  bool is_order_idle_;
};

/// A trace as its file has it: the rows' devices are indices into `names`.
struct RawTrace {
  DeviceNames names;
  std::vector<Encounter> rows;
};

struct IntervalFormat {
  std::vector<std::string> columns;  ///< Empty: find them in a header.
  Time time_unit = kSecond;
  std::vector<std::string> usual_columns;  ///< If set, these stand in for a missing header.
  std::optional<Time>
      sighting_interval;    ///< If set, a row has one time t, and means [t - this, t].
  bool one_device = false;  ///< Rows are one device's periods; `b` is kNobody.
  DateOrder date_order = DateOrder::kUnknown;
};

/// Reads delimited text with one contact a row. `source` names it in errors.
RawTrace read_interval_table(std::string_view content, const std::string& source,
                             const IntervalFormat& format);

/// Fills in `columns`, `time_unit` and `date_order` from the parameters of those names.
IntervalFormat read_interval_format(const Settings& settings, IntervalFormat format);
Schema interval_parameters();

/// The ONE simulator's "time CONN a b up|down" events.
RawTrace read_connection_events(std::string_view content, const std::string& source,
                                Time time_unit);

// These refuse a file that reads, but likely not as its author meant, and say how to settle it.

/// For a file that is taken to have its format's usual `columns`. The next row is the first.
void doubt_column_order(TableReader rows, const std::vector<std::string>& columns);
/// For times that are taken to be in seconds, since nothing gives their unit.
void doubt_time_unit(const RawTrace& trace, const std::string& source);
void doubt_time_unit(const RawFixes& fixes);

/// The key that settles any doubt about names.
Parameter exact_names_parameter();
/// For the file at the settings' `path`. `uses` counts the rows that have the name at an index.
void doubt_device_names(const Settings& settings, const DeviceNames& names,
                        const std::function<std::int64_t(int)>& uses);
void doubt_device_names(const Settings& settings, const RawTrace& trace);

}  // namespace starling
