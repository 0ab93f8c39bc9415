#include "experiments/config/schemas.h"

#include <algorithm>

#include "models/scoring/task_metrics.h"
#include "sim/io/strings.h"

namespace starling {

using enum Type;

const Schema& top_schema() {
  static const Schema schema{
      {"name", kText, kUnset, "Names the output folder; by default, the config file's stem."},
      {"seed", kInteger, "0", "Decides every random draw."},
      {"data", kStructure, kUnset, "The data set, and its partition; fashion-mnist by default."},
      {"task",
       kChoice,
       kUnset,
       "What the model learns; classification by default.",
       {},
       {kTaskNames.begin(), kTaskNames.end()}},
      {"model", kStructure, kUnset, "The model; 2nn by default."},
      {"train", kStructure, kUnset, "How gradients are computed and applied."},
      {"strategy", kStructure, kUnset, "What devices do, unless their group says otherwise."},
      {"devices", kStructure, kUnset, "One group of devices, or a list of groups."},
      {"server", kStructure, kUnset, "The node that a federated strategy adds."},
      {"contacts", kStructure, "star", "Who can talk to whom, and when."},
      {"availability", kStructure, kUnset, "When devices are online; by default, always."},
      {"faults", kStructure, kUnset, "Devices that send or learn the wrong thing."},
      {"privacy", kStructure, kUnset, "Differential privacy, for clients or for examples."},
      {"network", kStructure, kUnset, "The links."},
      {"evaluate", kStructure, kUnset, "When models are scored, besides the start and the end."},
      {"stop", kStructure, kUnset, "When the run ends; by default, with the contacts."},
      {"runtime", kStructure, kUnset, "How the arithmetic is done."},
      {"output", kStructure, kUnset, "What is written."},
      {"sweep", kStructure, kUnset,
       "Dotted keys with lists of values; each combination is a run. 'together' lists maps of keys "
       "that vary as one, and 'exclude' lists combinations to leave out."}};
  return schema;
}

const std::vector<std::pair<std::string, Schema>>& section_schemas() {
  const auto rate = [](const char* name, const char* help) {
    return Parameter{name, kRate, "unlimited", help, kPositive, {"unlimited"}};
  };
  static const std::vector<std::pair<std::string, Schema>> schemas{
      {"network",
       {rate("bandwidth", "Of each direction of each link."),
        {"latency", kTime, "0", "From a bit leaving to its arrival."},
        {"loss", kNumber, "0", "The chance that a message is lost whole.", kShare},
        {"precision", kChoice, "float32", "Of unquantized numbers on the wire.", kNoRange,
         one_of("float16", "float32", "float64")},
        {"radio", kStructure, kUnset,
         "Contacts go by this radio, whose rate falls with distance; see 'starling list radios'."},
        {"backhaul", kStructure, kUnset,
         "The bandwidth, latency and loss of links between servers, where they differ from "
         "these."}}},
      {"server",
       {{"reach", kChoice, kUnset,
         "When clients can reach it. It must be given with timed contacts, which 'always' then "
         "passes by.",
         kNoRange, one_of("always", "contacts")},
        rate("uplink", "Shared by all that the server sends."),
        rate("downlink", "Shared by all that it receives."),
        {"step_time", kTime, kUnset,
         "Of one gradient step, if it trains or distils; by default, that of its first client."},
        {"speed", kCompute, kUnset, "The same for its FLOP/s.", kPositive, one_of("unlimited")},
        {"edge", kStructure, kUnset,
         "The uplink and downlink of each edge server of a hierarchy, where they differ from "
         "these."}}},
      {"privacy",
       {{"level", kChoice, kRequired,
         "Give the unit that is protected: all of one client's data, or one example.", kNoRange,
         one_of("client", "example")},
        {"clip", kNumber, kRequired,
         "Give the largest norm of a client's change, or of an example's gradient.", kPositive},
        {"noise", kNumber, kUnset,
         "The noise multiplier: each sum gains Gaussian noise with a deviation of this times clip.",
         from_to(0, 1e6)},
        {"epsilon", kNumber, kUnset,
         "In place of noise: the least noise is found at which the whole run spends no more.",
         kPositive},
        {"delta", kNumber, kUnset,
         "The delta at which epsilon is given; by default 1e-5, or the largest power of ten below "
         "one over the number of units, if that is less.",
         kProperShare},
        {"accountant", kChoice, "pld",
         "Privacy loss distributions, or Renyi differential privacy, whose epsilon is a little "
         "larger.",
         kNoRange, one_of("pld", "rdp")}}},
      {"faults",
       {{"share", kNumber, kRequired,
         "Give the share of the devices that are faulty. They are drawn by the seed, and are not "
         "evaluated.",
         kShare},
        {"kind", kChoice, "flip-labels",
         "They learn label n - 1 - y for y, negate all that they send, or add Gaussian noise to "
         "it. Running statistics are sent as they are.",
         kNoRange, one_of("flip-labels", "flip-signs", "noise")},
        {"scale", kNumber, "1", "Multiplies what is negated, or is the noise's deviation."}}},
      {"evaluate",
       {{"every", kTime, kUnset,
         "Virtual time between evaluations. A run with a target has about 120 by default.",
         kPositive},
        {"every_rounds", kInteger, kUnset, "Rounds between evaluations.", kCount},
        {"over", kChoice, "joined",
         "The devices in a mean: those that have appeared in the world so far, those that are "
         "online, or all.",
         kNoRange, one_of("joined", "online", "all")},
        {"examples", kInteger, kUnset,
         "Score on a seeded sample of this many test examples, in the test set's own proportions.",
         kCount},
        {"per_label", kInteger, kUnset,
         "Score on a seeded sample of this many test examples of each label, so that all labels "
         "weigh the same.",
         kCount},
        {"groups", kStructure, kUnset,
         "Names with lists of labels, such as {shoes: [5, 7, 9]}, to score apart in groups.csv."},
        {"metric",
         kChoice,
         kUnset,
         "The main score, which comparison.csv and the report go by; each task has its own "
         "default, and under data.local_test it is the personal score.",
         {},
         known_metrics()},
        {"consensus", kFlag, kUnset,
         "Measure the models' mean squared distance from their mean; by default, on permanent "
         "links."}}},
      {"stop",
       {{"time", kTime, kUnset, "Stop at this virtual time.", kPositive},
        {"rounds", kInteger, kUnset, "Stop after this many rounds.", kCount},
        {"accuracy", kNumber, kUnset, "Stop at the first evaluation that reaches this.", kShare},
        {"balanced_accuracy", kNumber, kUnset, "The same for this score.", kShare},
        {"f1", kNumber, kUnset, "The same for this score.", kShare},
        {"auc", kNumber, kUnset, "The same for this score.", kShare},
        {"personal_accuracy", kNumber, kUnset, "The same for this score.", kShare},
        {"r2", kNumber, kUnset, "The same for this score.", {.min = -1e9, .max = 1}},
        {"loss", kNumber, kUnset, "Stop at the first evaluation that falls to this.", kAnyNumber},
        {"mse", kNumber, kUnset, "The same for this error."},
        {"mae", kNumber, kUnset, "The same for this error."},
        {"perplexity", kNumber, kUnset, "The same for this error."},
        {"personal_loss", kNumber, kUnset, "The same for this error.", kAnyNumber}}},
      {"runtime",
       {{"device", kText, "auto",
         "auto, cpu, cuda or cuda:N. Several GPUs are cuda:all, or a list such as "
         "'cuda:0,cuda:2'."},
        {"threads", kInteger, "auto", "Threads that compute; results do not depend on it.",
         from_to(1, 1024), one_of("auto")},
        {"dtype", kChoice, "float32", "Of weights and arithmetic.", kNoRange,
         one_of("float32", "float64", "float16", "bfloat16")},
        {"int_type", kChoice, "auto",
         "Of labels and example indices on the device; auto is the narrowest that fits.", kNoRange,
         one_of("auto", "int8", "int16", "int32", "int64")},
        {"batch", kChoice, "auto", "Train many devices' models in one pass; auto does on a GPU.",
         kNoRange, one_of("auto", "true", "false")},
        {"batch_memory", kBytes, "auto",
         "What one batch may work in; auto is 4GiB on the CPU, and follows a GPU's free memory.",
         from_to(1 << 20, 1e15), one_of("auto")},
        {"side_by_side", kInteger, "auto",
         "The most runs of a sweep that share their batches; auto is 16 on a GPU and 1 on the CPU.",
         from_to(1, 256), one_of("auto")},
        {"tf32", kFlag, "false",
         "Let a GPU round float32 numbers to 10-bit fractions in matrix products and "
         "convolutions."},
        {"memory", kChoice, "auto",
         "Where a GPU run keeps idle models; auto goes by the GPU's free memory.", kNoRange,
         one_of("auto", "device", "pinned", "host")},
        {"memory_limit", kBytes, kUnset,
         "A run that needs more is refused, or stops with a checkpoint; by default, the machine's "
         "memory.",
         kPositive},
        {"spill", kPath, kUnset,
         "A folder where idle models wait, so that the run stays within memory_limit."},
        {"rank_timeout",
         kTime,
         "1min",
         "Under --split, a rank counts as lost once it has been silent for this much wall time.",
         {.min = 1e9}},
        {"kernels", kChoice, "tuned",
         "Starling's own CPU kernels where they apply, or only LibTorch's.", kNoRange,
         one_of("tuned", "library")},
        {"pack_messages", kFlag, "false",
         "Turn every message into bytes, and read it back. Slower, with the same results."}}},
      {"output",
       {{"transfers", kFlag, "false", "Write transfers.csv, with a row for each message."},
        {"contacts", kFlag, "false",
         "Write contacts.csv, with a row for each side of each contact."},
        {"timeline", kFlag, "false", "Write each run's timeline.json, which Perfetto opens."},
        {"tensorboard", kFlag, "false", "Write each run's scores as a TensorBoard event file."},
        {"replay", kFlag, "true",
         "Where devices move, keep a sample of their places and transfers for the report."},
        {"models", kFlag, "false",
         "Save the last model of each server and evaluated device, and each personal model, as "
         "safetensors."},
        {"devices", kChoice, "auto",
         "Which devices have rows in devices.csv; auto is all, up to 10,000 devices.", kNoRange,
         one_of("auto", "all", "evaluated")},
        {"partition", kFlag, "false",
         "Write each run's partition.csv, which the partition 'file' reads."},
        {"target_accuracy", kNumber, kUnset,
         "comparison.csv gives the time and bytes to reach this; by default, stop.accuracy, or "
         "nine "
         "tenths of the way from the start to the best setting's final score.",
         kShare},
        {"target", kNumber, kUnset, "The same for the main score, whichever that is.", kAnyNumber},
        {"final_state", kFlag, kUnset,
         "Keep each run's state at its stop, so that --resume with a later stop goes on from "
         "there; by default, if it takes at most 64MiB."},
        {"checkpoint_every", kTime, "5min", "Wall time between checkpoints."}}}};
  return schemas;
}

const Schema& section_schema(const std::string& section) {
  const auto& all = section_schemas();
  return std::ranges::find(all, section, &std::pair<std::string, Schema>::first)->second;
}

bool is_device_name(const std::string& device) {
  if (device == "auto" || device == "cuda" || device == "cuda:all") return true;
  const std::vector<std::string> names = split(device, ',');
  const auto is_cpu = [](std::string_view name) { return trimmed(name) == "cpu"; };
  const auto is_gpu = [](std::string_view name) {
    return trimmed(name).starts_with("cuda:") && parse_integer(trimmed(name).substr(5)) >= 0;
  };
  return !device.empty() &&
         (std::ranges::all_of(names, is_cpu) || std::ranges::all_of(names, is_gpu));
}

}  // namespace starling
