#include "recording/known_libraries.h"

#include <gtest/gtest.h>

namespace whoholds::known {
namespace {

TEST(KnownLibrariesTest, OnlyWholeWordsMatch) {
  for (const char* name : {"at::_ops::conv2d::call", "at::_ops::_scaled_mm::call",
                           "at::_ops::native_layer_norm::call"})
    EXPECT_TRUE(HasWord(name, kTorchComputingWords)) << name;
  for (const char* name :
       {"at::_ops::_convert_indices::call", "at::_ops::cummax::call", "at::_ops::log_normal::call"})
    EXPECT_FALSE(HasWord(name, kTorchComputingWords)) << name;
  EXPECT_TRUE(HasWord("at::cuda::getCUDABlasLtWorkspace", kWorkspaceWords));
}

TEST(KnownLibrariesTest, ParametersAreNoPartOfAName) {
  EXPECT_EQ(WithoutParameters("cudaMalloc<float>(float**)"), "cudaMalloc");
  EXPECT_EQ(WithoutParameters("at::(anonymous namespace)::Get(Workspace&)"),
            "at::(anonymous namespace)::Get");
  EXPECT_EQ(WithoutParameters("main"), "main");
}

TEST(KnownLibrariesTest, ALibraryIsKnownOnEitherSystem) {
  for (const char* path :
       {"/cuda/libcublas.so.13", "/cuda/libcublasLt.so", "C:/cuda/cublas64_13.dll", "libcurand.so"})
    EXPECT_TRUE(LibraryIs(path, kKeepsWorkspaces)) << path;
  EXPECT_TRUE(LibraryIs("C:/Windows/KERNEL32.DLL", kWindowsApi));
  EXPECT_TRUE(LibraryIs("/env/libc10_cuda.so", kTorchPool));
  EXPECT_FALSE(LibraryIs("/env/libc10.so", kTorchPool | kRuntime));
}

TEST(KnownLibrariesTest, TheUsersLookalikesAreTheirOwn) {
  for (const char* path : {"/app/libcustom.so", "/app/libcuda_utils.so", "/app/libtorchlight.so",
                           "/library/app.so", "/app/torch_server"})
    EXPECT_FALSE(IsInstalledLibrary(path)) << path;
  EXPECT_FALSE(IsInterpreter("/app/pythonic"));
  EXPECT_TRUE(IsInterpreter("/env/lib/libpython3.12.so.1.0"));
}

}  // namespace
}  // namespace whoholds::known
