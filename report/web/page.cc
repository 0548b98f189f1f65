#include "report/web/page.h"

#include <nlohmann/json.hpp>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "report/text/text.h"
#include "report/web/embedded.h"

namespace whoholds::report {
namespace {

void MakePrintable(nlohmann::ordered_json& json) {
  if (json.is_string()) {
    auto& text = json.get_ref<std::string&>();
    text = Printable(text);
  } else if (json.is_structured()) {
    for (nlohmann::ordered_json& child : json) MakePrintable(child);
  }
}

}  // namespace

std::string RenderPage(const std::string& title, nlohmann::ordered_json data,
                       const std::string& plain) {
  MakePrintable(data);
  // Without a "<", nothing in a script element can end it.
  const std::string json = absl::StrReplaceAll(
      data.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace),
      {{"<", "\\u003c"}});
  std::string lines;
  const std::vector<std::string> plain_lines = absl::StrSplit(plain, '\n');
  for (const std::string& line : plain_lines) absl::StrAppend(&lines, EscapeHtml(line), "\n");

  // The style and the script are large, so they are copied only once.
  const absl::string_view style(StyleSheet().data(), StyleSheet().size());
  const absl::string_view script(Script().data(), Script().size());
  const std::string head = absl::StrFormat(
      R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="generator" content="%s">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-%s'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'">
<link rel="icon" href="data:,">
<title>%s</title>
)",
      Generator(), absl::Base64Escape(absl::HexStringToBytes(std::string(ScriptSha256()))),
      EscapeHtml(title));
  return absl::StrCat(head, "<style>", style, "</style>\n</head>\n<body>\n", "<pre id=\"plain\">",
                      lines, "</pre>\n", R"(<script id="data" type="application/json">)", json,
                      "</script>\n", "<script>", script, "</script>\n</body>\n</html>\n");
}

}  // namespace whoholds::report
