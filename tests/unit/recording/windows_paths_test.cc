#include <gtest/gtest.h>

#include <string>

#include "analysis/run/glob.h"
#include "analysis/run/paths.h"
#include "analysis/run/user_code.h"

namespace whoholds::analysis {
namespace {

std::string Tidied(const std::string& file, const std::string& directory = "C:/app") {
  recording::Recording recording{.directory = directory};
  recording.modules[recording::ModuleId{1}].path = "C:/app/python_embeded/python312.dll";
  recording.codes[recording::CodeId{1}].file = file;
  TidyWindowsPaths(recording);
  return recording.codes.begin()->second.file;
}

bool IsUsersPython(const std::string& file) {
  return UserCode().Has({.file = Tidied(file), .python = true});
}

TEST(WindowsPathsTest, BecomeAbsoluteWithForwardSlashes) {
  EXPECT_EQ(Tidied(R"(D:\app\..\nodes\.\a.py)"), "D:/nodes/a.py");
  EXPECT_EQ(Tidied(R"(\\?\D:\nodes\a.py)"), "D:/nodes/a.py");
  EXPECT_EQ(Tidied(R"(\\server\share\a.py)"), "//server/share/a.py");
  EXPECT_EQ(Tidied(R"(nodes\a.py)"), "C:/app/nodes/a.py");
  EXPECT_EQ(Tidied("<string>"), "<string>");
  EXPECT_EQ(Tidied(R"(/app/odd\name.py)", "/app"), R"(/app/odd\name.py)");
}

TEST(WindowsPathsTest, TellTheUsersPythonFromWhatWasInstalled) {
  EXPECT_TRUE(IsUsersPython(R"(C:\Users\x\ComfyUI\comfy\utils.py)"));
  EXPECT_TRUE(IsUsersPython(R"(C:\Users\x\project\lib\load.py)"));
  EXPECT_TRUE(IsUsersPython("main.py"));
  EXPECT_FALSE(IsUsersPython(R"(C:\Program Files\Python313\Lib\json\decoder.py)"));
  EXPECT_FALSE(IsUsersPython(R"(C:\app\.venv\Lib\site-packages\torch\serialization.py)"));
  EXPECT_FALSE(IsUsersPython(R"(C:\app\.venv\Scripts\pytest.exe\__main__.py)"));
  EXPECT_FALSE(IsUsersPython(R"(asyncio\runners.py)"));
}

TEST(WindowsPathsTest, TellTheUsersNativeCodeFromTheSystemsAndTheCompilers) {
  EXPECT_TRUE(UserCode().Has({.file = "C:/app/main.cpp", .module = "C:/app/app.exe"}));
  EXPECT_FALSE(UserCode().Has(
      {.file = "C:/VS/VC/Tools/MSVC/14.4/include/vector", .module = "C:/app/app.exe"}));
  EXPECT_TRUE(IsLibraryModule("C:/WINDOWS/System32/nvcuda64.dll"));
  EXPECT_TRUE(IsLibraryModule("C:/app/VCRUNTIME140.dll"));
  EXPECT_TRUE(IsLibraryModule("C:/app/torch_cpu.dll"));
  EXPECT_FALSE(IsLibraryModule("C:/app/loader.dll"));
  EXPECT_FALSE(IsLibraryModule("C:/Windows/Temp/app.exe"));
}

TEST(GlobTest, IsTheSameOnEverySystem) {
  EXPECT_TRUE(MatchesGlob("a*/c?.py", "ab/b/cd.py"));
  EXPECT_TRUE(MatchesGlob("*a*a*", "banana"));
  EXPECT_TRUE(MatchesGlob("[!a-c][]x][a-]", "d]-"));
  EXPECT_TRUE(MatchesGlob("a[b", "a[b"));
  EXPECT_FALSE(MatchesGlob("[!a-c]", "b"));
  EXPECT_FALSE(MatchesGlob("*.py", "a.pyc"));
  EXPECT_FALSE(MatchesGlob("a?", "a"));
}

}  // namespace
}  // namespace whoholds::analysis
