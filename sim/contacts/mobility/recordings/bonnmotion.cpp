#include "sim/contacts/mobility/recordings/fixes.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// A device a line, as "t x y t x y ..." or with a z after each y.
Movements read_paths(TableReader& reader, bool has_heights) {
  Movements movements;
  const std::size_t step = has_heights ? 4 : 3;
  do {
    const std::size_t cells = reader.cells().size();
    if (!has_heights && cells % 3 != 0 && cells % 4 == 0)
      throw InputError(reader.where(),
                       "this line is cut short; if it has heights, the file must start with #3D");
    std::vector<Waypoint>& path = movements.emplace_back();
    for (std::size_t i = 0; i < cells; i += step) {
      const Waypoint next{read_moment(reader, i),
                          {read_coordinate(reader, i + 1), read_coordinate(reader, i + 2),
                           has_heights ? read_coordinate(reader, i + 3) : 0}};
      add_waypoint(path, next, reader.where());
    }
  } while (reader.next());
  return movements;
}

/// The DisasterArea model writes a number a line: t, x, y and a status. Time 0 starts the next
/// device. At status 2 a device leaves the scene, and at status 1 it is back.
Movements read_disaster_area(TableReader& reader) {
  const auto only_number = [&] {
    if (reader.cells().size() > 1)
      throw InputError(reader.where(), "the lines above have one number each, but this has more");
    return read_coordinate(reader, 0);
  };
  const auto next_number = [&] {
    const Location last = reader.where();
    if (!reader.next())
      throw InputError(last, "the file is cut short: a waypoint has a time, x, y and a status");
    return only_number();
  };
  Movements movements;
  do {
    only_number();
    const Location where = reader.where();
    Waypoint next{read_moment(reader, 0), {next_number(), next_number()}};
    const double status = next_number();
    if (status != 0 && status != 1 && status != 2)
      throw InputError(reader.where(), text("a status must be 0, 1 or 2, but this is {}", status));
    if (next.time == 0) movements.emplace_back();
    if (movements.empty()) throw InputError(where, "a device's first waypoint must be at time 0");
    std::vector<Waypoint>& path = movements.back();
    next.is_silent = status == 2 || (status == 0 && !path.empty() && path.back().is_silent);
    add_waypoint(path, next, where);
  } while (reader.next());
  return movements;
}

}  // namespace

Movements read_bonnmotion(std::string_view content, const std::string& source) {
  TableReader reader(content, source, kBlankSeparator);
  if (!reader.next()) throw InputError({source}, "it holds no movements");
  if (reader.cells().size() == 1) return read_disaster_area(reader);
  return read_paths(reader, trimmed(content).starts_with("#3D") ||
                                content.find("\n#3D") != std::string_view::npos);
}

}  // namespace starling
