#include "tests/fuzz/parsers.h"

#include <format>
#include <numeric>
#include <sstream>

#include "devices/messaging/wire.h"
#include "experiments/config/sweep.h"
#include "experiments/config/yaml_reader.h"
#include "experiments/import/swarm_config.h"
#include "models/data/formats/idx.h"
#include "models/data/formats/images/image.h"
#include "models/data/formats/npy.h"
#include "models/data/formats/readers.h"
#include "models/data/task_setting.h"
#include "models/spec/safetensors.h"
#include "sim/contacts/mobility/recordings/position_files.h"
#include "sim/contacts/mobility/recordings/position_table.h"
#include "sim/contacts/mobility/recordings/recording.h"
#include "sim/contacts/mobility/waypoints.h"
#include "sim/contacts/topology/edge_list.h"
#include "sim/contacts/traces/trace_table.h"
#include "sim/io/decoding.h"
#include "sim/io/files.h"
#include "sim/io/tables/headed_table.h"

namespace starling {
namespace {

using Bytes = const std::string&;

const Catalog& catalog() {
  static const Catalog built_in;
  return built_in;
}

std::function<void(Bytes)> as_text(const std::function<void(Bytes)>& parse) {
  return [parse](Bytes bytes) { parse(decode_text(unzipped(bytes, "f", 1 << 20), "f")); };
}

std::function<void(Bytes)> as_table(const IntervalFormat& format) {
  return as_text([format](Bytes text) { read_interval_table(text, "f", format); });
}

void follow_fixes(RawFixes fixes) {
  const Recording recording = join_fixes(std::move(fixes), {});
  encounters_of_stints(recording.movements, 50, last_waypoint(recording.movements));
}

std::function<void(Bytes)> as_positions(const PositionFormat& format) {
  return as_text([format](Bytes text) { follow_fixes(read_position_table(text, "f", format)); });
}

void parse_sumo(Bytes bytes) {
  std::istringstream file(bytes);
  follow_fixes(
      read_sumo("f", [&](const TakePiece& take) { stream_bytes(file, "f", 1 << 20, take); }));
}

std::function<void(Bytes)> as_data(const std::string& yaml, const ExampleReader& read,
                                   const std::string& task = "classification") {
  const auto chosen = catalog().datasets.choose(parse_yaml(yaml, {}), "data");
  return
      [settings = with_task(chosen.settings, catalog().datasets.parameters_of(*chosen.description),
                            Node::string(task)),
       read](Bytes bytes) {
        Bundle bundle(bytes, "f");
        RawData raw;
        read(bundle, settings, raw, raw.train);
        Dataset data = assemble(std::move(raw), settings, {&bundle});
        prepare(data, settings);
      };
}

std::function<void(Bytes)> as_image(StoredImage (*decode)(std::string_view, const std::string&)) {
  return [decode](Bytes bytes) {
    StoredImage stored = decode(bytes, "f");
    if (stored.image.pixels.size() < 1000)
      resized(with_channels(turned_upright(std::move(stored)), 3), 3, 2);
  };
}

std::string tar_of(const std::map<std::string, std::string>& files) {
  std::string tar;
  for (const auto& [name, content] : files) {
    std::string header(512, '\0');
    header.replace(0, name.size(), name)
        .replace(124, 11, std::format("{:011o}", content.size()))
        .replace(148, 8, 8, ' ')
        .replace(257, 5, "ustar");
    header.replace(148, 6, std::format("{:06o}", std::accumulate(header.begin(), header.end(), 0)));
    tar += header + content + std::string(-content.size() % 512, '\0');
  }
  return tar + std::string(512, '\0');
}

std::string npy_of(const std::string& type, const std::string& shape, const std::string& data) {
  const std::string header =
      "{'descr': '" + type + "', 'fortran_order': False, 'shape': (" + shape + "), }\n";
  return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header + data;
}

void parse_config(Bytes text) {
  const Sweep sweep(parse_yaml(text, {"f", 1}), {});
  to_yaml(sweep.config(sweep.size() - 1));
}

void parse_frame(Bytes bytes) {
  Frame frame;
  try {
    frame = decode(bytes);
  } catch (const std::runtime_error& error) {
    throw InputError(error.what());
  } catch (const std::invalid_argument& error) {
    throw InputError(error.what());
  }
  if (encode(frame) != bytes) throw std::logic_error("a frame does not encode as it was decoded");
}

}  // namespace

const std::map<std::string, Parser>& parsers() {
  using namespace std::string_literals;
  static const Architecture model({LayoutBuilder({2}).batch_norm().classifier(2)});
  const std::string images = "\0\0\x08\x03\0\0\0\2\0\0\0\1\0\0\0\2abcd"s;
  const std::string labels = "\0\0\x08\x01\0\0\0\2\0\1"s;
  // Each has two grey pixels, and is to be turned by its EXIF orientation.
  const std::string png =
      "\211PNG\15\12\32\12\0\0\0\15IHDR\0\0\0\2\0\0\0\1"
      "\10\4\0\0\0\136\53\267\1\0\0\0\32eXIfMM\0\52\0\0\0"
      "\10\0\1\1\22\0\3\0\0\0\1\0\6\0\0\0\0\0\0\326gKi\0"
      "\0\0\15IDATx\234cHLJN\1\0\3\331\1\213\43\201\240\354"
      "\0\0\0\0IEND\256B\140\202"s;
  const std::string jpeg =
      "\377\330\377\341\0\42Exif\0\0MM\0\52\0\0\0\10\0\1\1\22"
      "\0\3\0\0\0\1\0\6\0\0\0\0\0\0\377\333\0C\0aaaaa"
      "aaaaaaaaaaaaaaaaaaaaaaaa"
      "aaaaaaaaaaaaaaaaaaaaaaaa"
      "aaaaaaaaaaa\377\300\0\13\10\0\1\0\2\1\1\21\0"
      "\377\304\0\24\0\1\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\377\304"
      "\0\24\20\1\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\377\332\0\10"
      "\1\1\0\0\77\0\77\377\331"s;
  static const std::map<std::string, Parser> all{
      {"intervals", {"title\nstart (ms);end;a;b\n1,5;2;\"x\";y\n3;4;y;7\n", as_table({})}},
      {"sightings",
       {"2012-04-11T07:59:09Z 1 2\n2012-04-11T08:59:09+02:00 2 -1\n",
        as_table({.usual_columns = {"start", "a", "b"}, .sighting_interval = kSecond})}},
      {"availability", {"user,start,duration\n1,2,3\n", as_table({.one_device = true})}},
      {"one", {"0 CONN p1 2 up\n1 C M1 1 2\n2.5 CONN 1 2 down\n", as_text([](Bytes text) {
                 read_connection_events(text, "f", kSecond);
               })}},
      {"bonnmotion",
       {"0 1 2 3 4 5\n0 7 8\n", as_text([](Bytes text) { read_bonnmotion(text, "f"); })}},
      {"ns2",
       {"$node_(0) set X_ 1\n$node_(0) set Y_ 2\n$ns_ at 1 \"$node_(0) setdest 30 4 5\"\n$ns_ at 2 "
        "\"$node_(0) setdest 1 1 1\"\n",
        as_text([](Bytes text) { read_ns2(text, "f"); })}},
      {"sumo",
       {R"(<!-- <fcd-output.geo value="false"/> --><fcd-export><timestep time="0">)"
        R"(<vehicle id="a" x="1" y="2" z="3"/><person id="a" x="90" y="2"/></timestep>)"
        R"(<timestep time="0:00:09"><vehicle id="a" x="70" y="2"/><person id="a" x="80" y="2"/>)"
        R"(</timestep></fcd-export>)",
        parse_sumo}},
      {"positions",
       {"id,time (s),x,y\na,9,70,2\na,5,9000,2\na,0,1,2\nb,0,90,2\nb,4,,\nb,9,80,2\n",
        as_positions({})}},
      {"fixes",
       {"1;2014-02-01;07:00:00;POINT(41.9 12.5)\n1;2014-02-01;07:01:00;POINT(41.901 12.5)\n"
        "2;2014-02-01;07:00:10;POINT(41.901 12.5)\n2;2014-02-01;07:00:50;POINT(41.9 12.5)\n",
        as_positions({.columns = {"device", "date", "time", "latitude-longitude"}})}},
      {"edges", {"3\n0 1\n1 2\n", as_text([](Bytes text) { read_edge_list(text, "f"); })}},
      {"table", {"device,example\n0,1\n1,2\n", as_text([](Bytes text) {
                   for (HeadedTable table(text, "f", {"example"}); table.next();)
                     table.index(*table.find("example"), 9);
                 })}},
      {"csv",
       {"x,label,user\n1,a,u\n2,b,u\n3,a,u\n,b,u\n5,a,u\n",
        as_data("{name: csv, path: f, device: user, missing: previous, normalize: true}",
                read_csv_tables)}},
      {"stream",
       {"1 2 0\n3 4 1\n5 NaN 0\n7 8 1\n9 1 0\n2 3 1\n",
        as_data("{name: csv, path: f, label: 3, missing: zero, window: 2, stride: 1}",
                read_csv_tables)}},
      {"categories",
       {"x,kind,zip,y\n1,a,7,1.5\n,b,8,2\n3,,7,3\n4,a,9,4\n5,c,7,5\n",
        as_data("{name: csv, path: f, label: y, missing: median, categorical: [zip], normalize: "
                "true, validation: 0.2}",
                read_csv_tables, "regression")}},
      {"label lists",
       {"x,label\n1,a|b\n2,\"['a', 'c']\"\n3,\n4,[b c]\n5,c\n",
        as_data("{name: csv, path: f}", read_csv_tables, "multi-label")}},
      {"text",
       {"caf\u00e9 au lait\r\nou th\u00e9",
        as_data("{name: text, path: f, window: 2, stride: 1}", read_text_files, "next-token")}},
      {"tokens",
       {tar_of({{"x.npy", npy_of("|i1", "5, 2", "abcdefghij")},
                {"y.npy", npy_of("|i1", "5, 2", "bcdefghijk")}}),
        as_data("{name: npz, path: f}", read_npz_arrays, "next-token")}},
      {"png", {png, as_image(decode_png)}},
      {"jpeg", {jpeg, as_image(decode_jpeg)}},
      {"leaf",
       {R"({"users": ["a"], "num_samples": [3], "user_data": {"a": {"x": [[1, 2], [3, 4], [5, 6]], "y": [0, 1.0, 0]}}})",
        as_data("{name: leaf, path: f}", read_leaf_files)}},
      {"npy",
       {tar_of({{"x.npy", npy_of("|u1", "4, 1, 2", "abcdefgh")},
                {"y.npy", npy_of("|S1", "4,", "aaab")}}),
        as_data("{name: npz, path: f}", read_npz_arrays)}},
      {"idx",
       {tar_of({{"train-images-idx3", images},
                {"train-labels-idx1", labels},
                {"t10k-images-idx3", images},
                {"t10k-labels-idx1", labels}}),
        as_data("{name: idx, path: f}", read_idx_files)}},
      {"cifar",
       {tar_of({{"data_batch_1.bin", std::string(3073, '\1')},
                {"test_batch.bin", std::string(3073, '\2')}}),
        as_data("{name: cifar-10}", read_cifar_files)}},
      {"safetensors",
       {to_safetensors(model.at(1), std::vector<double>(14), 32),
        [](Bytes bytes) { from_safetensors(bytes, model, "f"); }}},
      {"wire",
       {encode({kind_named("update"), {2}, 1, {{{Codec::kQsgd, 4, 2}, 1, 2}}}), parse_frame}},
      {"config",
       {"a: &x {b: [1, 2]}\nc: {<<: *x}\nsweep: {together: [{a.b.0: 3}], d: [1, 2], exclude: [{d: "
        "1}]}\n",
        as_text(parse_config)}},
      {"swarm",
       {R"({"dataset": "mnist", "intervals": [2], "label-sets": [[1]], "local-set": [0], "goal-set": [0], "number-of-data-points": 4, "strategies": {"greedy": true}, "hyperparams": {"orig-lr": 1, "batch-size": 2}})",
        as_text([](Bytes text) { import_swarm_config(parse_yaml(text, {"f", 1}), catalog()); })}},
  };
  return all;
}

}  // namespace starling
