#include "cli/messages.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <cstring>
#include <memory>

#include "cli/verbs/verbs.h"
#include "report/text/text.h"

namespace whoholds::cli {
namespace {

spdlog::logger& Logger() {
  static spdlog::logger logger = [] {
    spdlog::logger made("whoholds", std::make_shared<spdlog::sinks::stderr_sink_st>());
    made.set_pattern("%n: %l: %v");
    made.set_level(spdlog::level::warn);
    return made;
  }();
  return logger;
}

void Log(spdlog::level::level_enum level, std::string_view message) {
  Logger().log(level, spdlog::string_view_t(report::Printable(message)));
}

}  // namespace

void LogError(std::string_view message) { Log(spdlog::level::err, message); }

void LogWarning(std::string_view message) { Log(spdlog::level::warn, message); }

void LogDetail(std::string_view message) { Log(spdlog::level::info, message); }

void ShowDetails(bool shown) {
  Logger().set_level(shown ? spdlog::level::info : spdlog::level::warn);
}

int Fail(const absl::Status& status) {
  LogError(std::string(status.message()));
  return kExitFailure;
}

absl::Status SystemError(int error_number, const std::string& action) {
  return {absl::ErrnoToStatusCode(error_number), action + ": " + std::strerror(error_number)};
}

absl::Status SystemError(std::error_code error, const std::string& action) {
  const std::error_condition condition = error.default_error_condition();
  return {condition.category() == std::generic_category()
              ? absl::ErrnoToStatusCode(condition.value())
              : absl::StatusCode::kUnknown,
          action + ": " + error.message()};
}

}  // namespace whoholds::cli
