#include "sim/contacts/position_table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "sim/contacts/device_cells.h"
#include "sim/contacts/trace_table.h"
#include "sim/contacts/waypoint_cells.h"
#include "sim/text/missing_values.h"
#include "sim/text/strings.h"

namespace starling::position_table {
namespace {

enum Role : std::uint8_t {
  kDevice,
  kTime,
  kDate,
  kX,
  kY,
  kZ,
  kLatitude,
  kLongitude,
  kLatitudeFirst,  ///< One cell holds both, as in POINT(41.9 12.5).
  kLongitudeFirst,
  kRoles
};

constexpr int kAbsent = -1;

/// Header names without case, spaces or punctuation. A vague one counts only if no column has a
/// plain one, since `id` may number the rows and `time` may lack its date.
struct RoleNames {
  std::string_view plain;
  std::string_view vague;
};

constexpr std::array<RoleNames, kRoles> kRoleNames{
    {{"device deviceid node nodeid user userid uid taxi taxiid cab cabid vehicle vehicleid vehid "
      "car carid bus busid driver driverid person personid participant participantid agent agentid "
      "phone phoneid mmsi individuallocalidentifier",
      "id name trackid trajectoryid trajid tripid"},
     {"timestamp datetime basedatetime unixtime unixtimestamp epoch epochtime timesteptime",
      "time t ts gpstime utc utctime timeutc seconds"},
     {"date", ""},
     {"x posx xpos positionx xposition xcoord xcoordinate easting vehiclex", ""},
     {"y posy ypos positiony yposition ycoord ycoordinate northing vehicley", ""},
     {"z posz zpos positionz zposition zcoord zcoordinate vehiclez", ""},
     {"latitude lat latdeg latitudedeg gpslat gpslatitude locationlat", ""},
     {"longitude lon lng long londeg longitudedeg gpslon gpslng gpslongitude locationlong", ""},
     {"latitudelongitude latlon latlng latlong", ""},
     {"longitudelatitude lonlat lnglat longlat", ""}}};

struct Column {
  int index = kAbsent;
  bool is_plain = false;
  std::optional<long double> unit;
  std::string rival;  ///< A later header that names the same role as well as this one does.
};

struct Layout {
  std::array<Column, kRoles> columns;
  std::size_t width = 0;

  int operator[](Role role) const { return columns.at(role).index; }
  bool has(Role role) const { return (*this)[role] != kAbsent; }
  bool has_degrees() const {
    return (has(kLatitude) && has(kLongitude)) || has(kLatitudeFirst) || has(kLongitudeFirst);
  }
  bool is_complete() const {
    return has(kDevice) && has(kTime) && (has_degrees() || (has(kX) && has(kY)));
  }
  /// Empty if each role has one column.
  std::string rival() const {
    const auto found =
        std::ranges::find_if(columns, [](const Column& column) { return !column.rival.empty(); });
    return found == columns.end() ? "" : found->rival;
  }
};

void offer(Column& column, int index, const std::string& cell, std::size_t role) {
  const auto [name, unit] =
      read_heading(cell, index, role == kTime ? Dimension::kTime : Dimension::kDistance);
  const auto is_among = [&](std::string_view names) {
    return !name.empty() && std::ranges::count(split(names, ' '), name) > 0;
  };
  const bool is_plain = is_among(kRoleNames.at(role).plain);
  if (!is_plain && !is_among(kRoleNames.at(role).vague)) return;
  if (column.index == kAbsent || (is_plain && !column.is_plain)) {
    column = {.index = index, .is_plain = is_plain, .unit = unit};
  } else if (is_plain == column.is_plain) {
    column.rival = cell;
  }
}

Layout layout_of(const std::vector<std::string>& header) {
  Layout layout{.width = header.size()};
  for (int index = 0; index < std::ssize(header); ++index) {
    for (std::size_t role = 0; role < kRoles; ++role)
      offer(layout.columns.at(role), index, header[index], role);
  }
  if (layout.columns[kTime].is_plain) layout.columns[kDate] = {};
  if (!layout.has(kTime)) std::swap(layout.columns[kTime], layout.columns[kDate]);
  if (layout.has_degrees()) layout.columns[kX] = layout.columns[kY] = {};
  return layout;
}

class RowReader {
 public:
  RowReader(TableReader reader, Layout layout, Time time_unit)
      : reader_(std::move(reader)),
        layout_(std::move(layout)),
        given_unit_(time_unit),
        time_unit_(static_cast<Time>(layout_.columns[kTime].unit.value_or(time_unit))) {}

  RawFixes read_all() && {
    RawFixes fixes{.source = reader_.where().source, .says_degrees = layout_.has_degrees()};
    const int last_used = std::ranges::max(layout_.columns, {}, &Column::index).index;
    FaultyRows placeless;
    while (reader_.next()) {
      check_row_width(reader_, layout_.width, last_used);
      const Time time = read_time();
      const int device = device_in_cell(fixes.names, cell(kDevice), reader_);
      fixes.devices.resize(fixes.names.size());
      if (const std::optional<Point> point = read_point()) {
        fixes.devices[device].push_back({time, *point, reader_.where().line});
      } else {
        placeless.add(reader_.where().line);
      }
    }
    if (fixes.devices.empty()) throw InputError({fixes.source}, "it holds no positions");
    require_use_of_unit(given_unit_, clock_.has_numbers() && time_unit_ == given_unit_, reader_);
    placeless.warn(fixes.source, "skipped a row whose position is missing");
    return fixes;
  }

 private:
  const std::string& cell(Role role) const { return reader_.cells()[layout_[role]]; }
  [[noreturn]] void fail(const std::string& cause) const {
    throw InputError(reader_.where(), cause);
  }

  Time read_time() {
    if (!layout_.has(kDate)) return clock_.instant(reader_, layout_[kTime], time_unit_);
    if (const auto time = clock_.date(reader_, cell(kDate) + " " + cell(kTime))) return *time;
    if (const auto time = clock_.date(reader_, cell(kTime))) return *time;
    fail(
        text("{} and {} are not a date and a time of day, such as 2012-04-11 and 07:59:09; to "
             "use only one of the columns, set columns in the config",
             quote(cell(kDate)), quote(cell(kTime))));
  }

  double in_bounds(std::optional<long double> number, const std::string& written) const {
    if (!number || std::abs(*number) > kFarthest)
      fail(quote(written) + " is not a number within 1e8");
    return static_cast<double>(*number);
  }

  std::optional<double> read_number(Role role) {
    const std::optional<long double> number = reader_.number(layout_[role]);
    if (!number && means_missing(cell(role))) return std::nullopt;
    return in_bounds(number, cell(role)) *
           static_cast<double>(layout_.columns.at(role).unit.value_or(1));
  }

  std::optional<Point> read_pair(Role role) const {
    if (means_missing(cell(role))) return std::nullopt;
    std::string numbers = lower_case(cell(role));
    if (numbers.starts_with("point")) numbers.erase(0, 5);
    std::ranges::replace_if(
        numbers,
        [](char letter) {
          return std::string_view("()[],").find(letter) != std::string_view::npos;
        },
        ' ');
    std::vector<std::string> words = split(numbers, ' ');
    std::erase(words, "");
    if (words.size() != 2) fail(quote(cell(role)) + " is not two numbers, as in POINT(41.9 12.5)");
    if (role == kLatitudeFirst) std::swap(words[0], words[1]);
    return Point{in_bounds(parse_number(words[0]), words[0]),
                 in_bounds(parse_number(words[1]), words[1])};
  }

  std::optional<Point> read_ground_point() {
    const bool has_both_angles = layout_.has(kLatitude) && layout_.has(kLongitude);
    if (layout_.has_degrees() && !has_both_angles)
      return read_pair(layout_.has(kLatitudeFirst) ? kLatitudeFirst : kLongitudeFirst);
    const std::optional<double> x = read_number(has_both_angles ? kLongitude : kX);
    const std::optional<double> y = read_number(has_both_angles ? kLatitude : kY);
    return x && y ? std::optional(Point{*x, *y}) : std::nullopt;
  }

  std::optional<Point> read_point() {
    const std::optional<Point> ground = read_ground_point();
    const std::optional<double> z = layout_.has(kZ) ? read_number(kZ) : 0;
    return ground && z ? std::optional(Point{ground->x, ground->y, *z}) : std::nullopt;
  }

  TableReader reader_;
  Layout layout_;
  Time given_unit_;
  Time time_unit_;
  TableClock clock_;
};

RowReader under_header(std::string_view content, const std::string& source, Time time_unit) {
  const std::optional<TableReader> header = find_header_row(
      content, source,
      [](const std::vector<std::string>& cells) { return layout_of(cells).is_complete(); });
  if (!header) {
    throw InputError({source, 1},
                     "found no header that names a device, a time, and x and y or latitude and "
                     "longitude. Add one, or list the columns in the config, as in 'columns: "
                     "[device, time, longitude, latitude]'");
  }
  Layout layout = layout_of(header->cells());
  if (!layout.rival().empty()) {
    throw InputError(header->where(),
                     text("the column {} means the same as an earlier one; rename one of them, or "
                          "set columns in the config",
                          quote(layout.rival())));
  }
  header->warn_of_title(header->where().line);
  return {*header, std::move(layout), time_unit};
}

RowReader by_listed_columns(std::string_view content, const std::string& source,
                            const PositionFormat& format) {
  Layout layout = layout_of(format.columns);
  HeaderlessTable table = find_headerless_table(content, source, layout.width,
                                                layout[layout.has(kDate) ? kDate : kTime], "time");
  layout.width = table.width;
  return {std::move(table.reader), std::move(layout), format.time_unit};
}

}  // namespace
}  // namespace starling::position_table

namespace starling {

PositionFormat read_position_format(const Settings& settings) {
  PositionFormat format{.time_unit = read_time_unit(settings)};
  if (!settings.has("columns")) return format;
  const Parameter role{.type = Type::kChoice,
                       .words = {"device", "date", "time", "x", "y", "z", "latitude", "longitude",
                                 "latitude-longitude", "longitude-latitude", "skip"}};
  for (const Node& column : settings.node("columns").items)
    format.columns.push_back(checked(role, column, settings.path("columns")).text);
  const position_table::Layout layout = position_table::layout_of(format.columns);
  if (!settings.node("columns").is_list() || !layout.is_complete() || !layout.rival().empty())
    settings.fail("columns",
                  "must list device, time, and x and y or latitude and longitude, once each");
  return format;
}

RawFixes read_position_table(std::string_view content, const std::string& source,
                             const PositionFormat& format) {
  if (trimmed(content).empty()) throw InputError({source}, "the file is empty");
  return (format.columns.empty() ? position_table::under_header(content, source, format.time_unit)
                                 : position_table::by_listed_columns(content, source, format))
      .read_all();
}

}  // namespace starling
