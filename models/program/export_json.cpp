#include "models/program/export_archive.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "sim/io/strings.h"

namespace starling {
namespace {

using Json = nlohmann::json;

/// The schema's unions are objects with a single key.
std::pair<std::string, const Json&> alternative(const Json& choice) {
  if (!choice.is_object() || choice.size() != 1)
    throw std::invalid_argument("its model.json is damaged");
  return {choice.begin().key(), choice.begin().value()};
}

double float_of(const Json& number) {
  if (!number.is_string()) return number.get<double>();
  return number == "NaN" ? NAN : (number == "Infinity" ? INFINITY : -INFINITY);
}

/// Of a size: its formula, or its digits.
std::string size_text(const Json& size) {
  return size.contains("as_int") ? size.at("as_int").dump()
                                 : size.at("as_expr").at("expr_str").get<std::string>();
}

std::int64_t size_when_exported(const Json& size) {
  return size.contains("as_int") ? size.at("as_int") : size.at("as_expr").at("hint").at("as_int");
}

/// A module that was running when a node was recorded.
struct Caller {
  std::string path, type;
};

/// The outermost comes first. The file has them as key,path,class.
std::vector<Caller> callers_of(const Json& node) {
  std::vector<Caller> callers;
  for (const std::string& given :
       split(node.value("metadata", Json::object()).value("nn_module_stack", ""), ';')) {
    const std::vector<std::string> entry = split(given, ',');
    if (entry.size() == 3) callers.push_back({entry[1], entry[2]});
  }
  return callers;
}

void name_leaves(const Json& tree, const std::string& name, std::vector<std::string>& names) {
  if (tree.at("type").is_null()) names.push_back(name);
  const Json& children = tree.at("children_spec");
  const Json keys = tree.at("context").is_string()
                        ? Json::parse(tree.at("context").get<std::string>(), nullptr, false)
                        : tree.at("context");
  for (std::size_t i = 0; i < children.size(); ++i) {
    const bool has_key = keys.is_array() && keys.size() == children.size() && keys[i].is_string();
    name_leaves(children[i], has_key ? keys[i].get<std::string>() : "", names);
  }
}

/// Reads the nodes of one graph. A graph within it has names of its own.
class GraphReader {
 public:
  GraphReader(const Json& graph, ExportedProgram& into, std::string batch)
      : graph_(&graph), into_(&into), batch_(std::move(batch)) {}

  int define(const std::string& name) {
    Program& program = into_->program;
    const int value = values_[name] = program.add_value(example_shape(name, false));
    if (const std::optional<Sizes> padded = example_shape(name, true);
        padded && !program.example_shapes[value])
      program.sequence_shapes[value] = *padded;
    return value;
  }
  void bind(const std::string& name, int value) { values_[name] = value; }

  void read_nodes(bool records_gradient) {
    for (const Json& given : graph_->at("nodes")) {
      const std::string target = given.at("target");
      if (target == "torch.ops.higher_order.wrap_with_set_grad_enabled") {
        read_inner_graph(given, 1, given.at("inputs").at(0).at("arg").at("as_bool"));
      } else if (target == "torch.ops.higher_order.wrap_with_autocast") {
        read_inner_graph(given, 4, records_gradient);
      } else if (!target.starts_with("torch.ops.aten._assert_tensor_metadata")) {
        read_node(given, target, records_gradient);
      }
    }
  }

  Operand read(const Json& argument, bool defines = false) {
    using enum Operand::Kind;
    static const std::map<std::string, Operand::Kind> numbered{{"as_int", kInteger},
                                                               {"as_scalar_type", kScalarType},
                                                               {"as_memory_format", kMemoryFormat},
                                                               {"as_layout", kLayout}};
    static const std::map<std::string, std::string> lists{
        {"as_tensors", "as_tensor"},
        {"as_ints", "as_int"},
        {"as_floats", "as_float"},
        {"as_bools", "as_bool"},
        {"as_strings", "as_string"},
        {"as_sym_ints", "as_sym_int"},
        {"as_sym_bools", "as_sym_bool"},
        {"as_sym_floats", "as_sym_float"},
        {"as_optional_tensors", "as_optional_tensor"}};
    const auto [kind, content] = alternative(argument);
    if (kind == "as_tensor" || kind == "as_name") {
      const std::string name = kind == "as_name" ? content : content.at("name");
      return Operand::value(defines ? define(name) : values_.at(name));
    }
    if (lists.contains(kind)) {
      Operand list{kList};
      for (const Json& item : content)
        list.items.push_back(read({{lists.at(kind), item}}, defines));
      return list;
    }
    if (kind.starts_with("as_sym_") || kind == "as_optional_tensor") return read(content, defines);
    if (numbered.contains(kind)) return {numbered.at(kind), content.get<std::int64_t>()};
    if (kind == "as_float") return Operand::real(float_of(content));
    if (kind == "as_bool") return Operand::flag(content.get<bool>());
    if (kind == "as_string") return {.kind = kText, .text = content.get<std::string>()};
    if (kind == "as_device") return {kDevice};
    if (kind == "as_none") return {};
    throw std::invalid_argument(text("it has an argument of the kind {}", quote(kind)));
  }

 private:
  std::optional<Sizes> example_shape(const std::string& name, bool may_vary) const {
    const Json& known = graph_->at("tensor_values");
    if (!known.contains(name) || known.at(name).at("sizes").empty()) return std::nullopt;
    const Json& sizes = known.at(name).at("sizes");
    constexpr std::array kFloating{kHalfType, 7, 8, kBfloat16Type};
    if (size_text(sizes[0]) != batch_ ||
        std::ranges::count(kFloating, known.at(name).at("dtype").get<int>()) == 0)
      return std::nullopt;
    Sizes shape;
    for (std::size_t axis = 1; axis < sizes.size(); ++axis) {
      const Json& size = sizes[axis];
      if (!size.contains("as_int") &&
          (!may_vary || size_text(size) == batch_ || size.at("as_expr").at("hint").is_null()))
        return std::nullopt;
      shape.push_back(size_when_exported(size));
    }
    return shape;
  }

  /// PyTorch names such a size u0, u1 and so on.
  bool has_size_from_data(const Json& node) const {
    const auto mentions_one = [&](const Json& output) {
      const auto [kind, content] = alternative(output);
      if (kind != "as_tensor") return false;
      return graph_->at("tensor_values")
                 .at(content.at("name").get<std::string>())
                 .at("sizes")
                 .dump()
                 .find("Symbol('u") != std::string::npos;
    };
    return node.at("target") == "torch.ops.aten.item.default" ||
           std::ranges::any_of(node.at("outputs"), mentions_one);
  }

  std::optional<int> narrow_type_of(const Json& node) const {
    const Json& outputs = node.at("outputs");
    if (outputs.size() != 1 || !outputs[0].contains("as_tensor")) return std::nullopt;
    const std::string name = outputs[0].at("as_tensor").at("name");
    const int type = graph_->at("tensor_values").at(name).at("dtype");
    return type == kHalfType || type == kBfloat16Type ? std::optional(type) : std::nullopt;
  }

  void read_node(const Json& given, const std::string& target, bool records_gradient) {
    const std::vector<Caller> callers = callers_of(given);
    GraphNode node{.module = callers.empty() ? "" : callers.back().path,
                   .records_gradient = records_gradient,
                   .rounds_to = narrow_type_of(given)};
    for (const Caller& caller : callers) {
      if (!caller.type.starts_with("torch.nn.")) into_->foreign_class = caller.type;
    }
    if (callers.empty() && !given.at("outputs").empty() &&
        given.at("outputs")[0].contains("as_tensor") && into_->foreign_class.empty())
      into_->foreign_class = "one that the file does not name";
    const std::vector<std::string> words = split(target, '.');
    if (target.starts_with("torch.ops.") && words.size() >= 4) {
      node.op = words[2] + "::" + words[3];
      if (words.size() > 4 && words[4] != "default") node.overload = words[4];
    } else {
      node.op = "size::" + words.back();
    }
    if (node.op.starts_with("higher_order::")) {
      throw std::invalid_argument(text(
          "it uses {}, but only graphs without branches or loops can run", node.description()));
    }
    for (const Json& input : given.at("inputs")) {
      const std::string name = node.op.starts_with("size::") ? std::to_string(node.arguments.size())
                                                             : input.at("name").get<std::string>();
      try {
        node.arguments[name] = read(input.at("arg"));
      } catch (const std::invalid_argument& error) {
        throw std::invalid_argument(text("{} cannot run: {}", node.description(), error.what()));
      }
    }
    for (const Json& output : given.at("outputs")) node.results.push_back(read(output, true));
    if (into_->sizes_by_data.empty() && has_size_from_data(given))
      into_->sizes_by_data = node.description();
    into_->program.nodes.push_back(std::move(node));
  }

  /// The graph is the argument at `place`, and those after it are its inputs.
  void read_inner_graph(const Json& node, std::size_t place, bool records_gradient) {
    const Json& graph = node.at("inputs").at(place).at("arg").at("as_graph").at("graph");
    GraphReader inner(graph, *into_, batch_);
    const auto name_in = [](const Json& argument) -> std::string {
      const Json& content = alternative(argument).second;
      return content.contains("name") ? content.at("name") : content.at("as_name");
    };
    for (const Json& input : graph.at("inputs"))
      inner.bind(name_in(input), read(node.at("inputs").at(++place).at("arg")).id());
    inner.read_nodes(records_gradient);
    std::vector<std::string> names;
    for (const Json& output : node.at("outputs")) {
      if (!output.contains("as_tensors")) {
        names.push_back(output.contains("as_none") ? "" : name_in(output));
        continue;
      }
      for (const Json& item : output.at("as_tensors")) names.push_back(item.at("name"));
    }
    for (std::size_t i = 0; i < std::min(names.size(), graph.at("outputs").size()); ++i)
      bind(names[i], inner.read(graph.at("outputs")[i]).id());
  }

  const Json* graph_;
  ExportedProgram* into_;
  std::string batch_;  ///< The size of the first axis of the model's first input.
  std::map<std::string, int> values_;
};

/// What the graph knows of each tensor that its caller passes.
std::vector<const Json*> user_inputs(const Json& module) {
  std::vector<const Json*> inputs;
  for (const Json& spec : module.at("signature").at("input_specs")) {
    if (!spec.contains("user_input")) continue;
    const Json& given = spec.at("user_input").at("arg");
    if (given.contains("as_none")) continue;
    if (!given.contains("as_tensor")) throw std::invalid_argument("an input is not a tensor");
    inputs.push_back(&module.at("graph")
                          .at("tensor_values")
                          .at(given.at("as_tensor").at("name").get<std::string>()));
    if (inputs.back()->at("sizes").empty())
      throw std::invalid_argument("an input has no axis for the examples of a batch");
  }
  if (inputs.empty()) throw std::invalid_argument("it takes no tensor");
  return inputs;
}

void read_inputs(const Json& specs, GraphReader& reader, ExportedProgram& exported,
                 const std::function<std::string(const std::string&)>& name_of) {
  Program& program = exported.program;
  std::map<std::string, int> tensors;
  for (const Json& spec : specs) {
    const auto [kind, content] = alternative(spec);
    if (kind == "user_input") {
      const Operand input = reader.read(content.at("arg"), true);
      if (!input.is_value()) continue;
      program.inputs.push_back(input.id());
      exported.input_names.push_back(content.at("arg").at("as_tensor").at("name"));
    } else if (kind == "parameter" || kind == "buffer" || kind == "tensor_constant") {
      const std::string name = name_of(content.at(kind + "_name"));
      const auto [known, is_new] = tensors.try_emplace(name);
      if (is_new) program.tensors[known->second = program.add_value()] = name;
      reader.bind(content.at("arg").at("name"), known->second);
    } else if (kind != "constant_input") {
      throw std::invalid_argument(text("it has an input of the kind {}", quote(kind)));
    }
  }
}

void read_outputs(const Json& module, GraphReader& reader, ExportedProgram& exported,
                  const std::function<std::string(const std::string&)>& name_of) {
  Program& program = exported.program;
  std::vector<std::string> names;
  name_leaves(
      Json::parse(
          module.at("module_call_graph").at(0).at("signature").at("out_spec").get<std::string>())
          .at(1),
      "", names);
  std::size_t leaf = 0;
  for (const Json& spec : module.at("signature").at("output_specs")) {
    const auto [kind, content] = alternative(spec);
    if (kind == "user_output") {
      const std::string& name = names.at(leaf++);
      if (!content.at("arg").contains("as_tensor")) continue;
      program.outputs.push_back(reader.read(content.at("arg")).id());
      exported.output_names.push_back(name);
    } else if (kind == "buffer_mutation") {
      const auto buffer = std::ranges::find(program.tensors, name_of(content.at("buffer_name")),
                                            &std::pair<const int, std::string>::second);
      if (buffer == program.tensors.end()) throw std::invalid_argument("its model.json is damaged");
      program.nodes.push_back(
          {.op = "aten::copy_",
           .arguments = {{"self", Operand::value(buffer->first)},
                         {"src", reader.read({{"as_tensor", content.at("arg")}})}},
           .records_gradient = false});
    } else if (kind != "user_input_mutation") {
      throw std::invalid_argument(text("it has an output of the kind {}", quote(kind)));
    }
  }
  if (program.outputs.empty()) throw std::invalid_argument("it returns no tensor");
}

}  // namespace

ExportedProgram read_program_json(const Json& model,
                                  const std::function<std::string(const std::string&)>& name_of) {
  const Json& module = model.at("graph_module");
  ExportedProgram exported;
  const std::vector<const Json*> inputs = user_inputs(module);
  for (const Json* input : inputs) {
    const Json& sizes = input->at("sizes");
    if (sizes[0].contains("as_int")) exported.fixed_batch = sizes[0].at("as_int");
    GraphInput& described = exported.inputs.emplace_back(Sizes(), input->at("dtype").get<int>());
    // Another axis that was exported as dynamic is negative, and the data may give it any size.
    for (std::size_t axis = 1; axis < sizes.size(); ++axis)
      described.shape.push_back((sizes[axis].contains("as_int") ? 1 : -1) *
                                size_when_exported(sizes[axis]));
  }
  GraphReader reader(module.at("graph"), exported, size_text(inputs.front()->at("sizes")[0]));
  read_inputs(module.at("signature").at("input_specs"), reader, exported, name_of);
  reader.read_nodes(true);
  read_outputs(module, reader, exported, name_of);
  return exported;
}

}  // namespace starling
