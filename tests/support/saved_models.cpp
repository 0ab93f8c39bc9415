#include "tests/support/saved_models.h"

#include <gtest/gtest.h>

#include <filesystem>

#include "models/spec/initial_weights.h"
#include "tests/support/worlds/catalog_worlds.h"

namespace starling {

Files models_of(const Results& results) {
  Files models;
  for (const auto& [path, bytes] : results.files) {
    if (path.ends_with(".safetensors")) models[path.substr(path.rfind('/') + 1)] = bytes;
  }
  return models;
}

testing::AssertionResult are_equal(const Files& some, const Files& others) {
  for (const auto& [name, bytes] : some) {
    if (!others.contains(name) || others.at(name) != bytes)
      return testing::AssertionFailure() << name << " differs";
  }
  return testing::AssertionResult(some.size() == others.size()) << "a file is missing";
}

StoredWeights saved_model(const std::string& bytes, const Architecture& architecture,
                          const std::string& name) {
  for (int size = architecture.last_size(); size > architecture.largest_size(); --size) {
    try {
      return {size, from_safetensors(bytes, Architecture({architecture.at(size)}), name).numbers};
    } catch (const InputError&) {
      continue;
    }
  }
  return from_safetensors(bytes, architecture, name);
}

bool has_teachers(const std::string& strategy) {
  return strategy == "moon" || strategy == "feddf" || strategy == "fedmd";
}

SavedModels saved_models(Experiment& experiment, const Assignments& assignments) {
  const Architecture architecture = experiment.plan(assignments).problem.architecture;
  const Results results = experiment.run(assignments + Assignments{"output.models=true"});
  EXPECT_EQ(results.table("summary").cell("error"), "");
  SavedModels models;
  for (const auto& [path, bytes] : results.files) {
    if (path.ends_with(".safetensors"))
      models[std::filesystem::path(path).stem()] = saved_model(bytes, architecture, path);
  }
  return models;
}

void expect_training_to_ignore_statistics(Experiment& experiment, const Assignments& assignments,
                                          double large) {
  const Problem problem = experiment.plan(assignments).problem;
  const int size = problem.architecture.largest_size();
  const Layout& layout = problem.architecture.at(size);
  const auto trained_from = [&](double statistic) {
    std::vector<double> start = starting_weights(problem, size);
    std::fill(start.begin() + layout.trainable, start.end(), statistic);
    const std::string file =
        experiment.folder.write("start.safetensors", to_safetensors(layout, start, 64));
    std::map<std::string, std::vector<double>> trained;
    for (auto& [node, model] :
         saved_models(experiment, assignments + Assignments{"model.init=" + file})) {
      model.numbers.resize(problem.architecture.at(model.size).trainable);
      trained[node] = std::move(model.numbers);
    }
    return trained;
  };
  EXPECT_TRUE(trained_from(1) == trained_from(large)) << "with other running statistics";
}

}  // namespace starling
