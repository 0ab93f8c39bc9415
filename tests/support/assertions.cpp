#include "tests/support/assertions.h"

#include <cmath>
#include <limits>

#include "sim/base/errors.h"

namespace starling {

testing::AssertionResult says(const std::string& message, const std::vector<std::string>& parts) {
  for (const std::string& part : parts) {
    if (message.find(part) != std::string::npos) continue;
    return testing::AssertionFailure() << "\"" << part << "\" is not in: " << message;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult refuses(const std::function<void()>& action,
                                 const std::vector<std::string>& parts) {
  try {
    action();
  } catch (const InputError& error) {
    return says(error.what(), parts);
  }
  return testing::AssertionFailure() << "it was accepted";
}

testing::AssertionResult throws(const std::function<void()>& action,
                                const std::vector<std::string>& parts) {
  try {
    action();
  } catch (const std::exception& error) {
    return says(error.what(), parts);
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

double largest_difference(const std::vector<double>& a, const std::vector<double>& b) {
  constexpr double kInfinite = std::numeric_limits<double>::infinity();
  if (a.size() != b.size()) return kInfinite;
  double largest = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (std::isnan(a[i] - b[i])) return kInfinite;
    largest = std::max(largest, std::abs(a[i] - b[i]));
  }
  return largest;
}

}  // namespace starling
