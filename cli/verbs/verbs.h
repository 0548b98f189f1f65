// The command's verbs. Each takes the words after its name and returns the exit status.
#pragma once

#include <string>
#include <vector>

namespace whoholds::cli {

inline constexpr int kExitFindings = 23;
inline constexpr int kExitFailure = 125;
inline constexpr int kExitCannotRun = 126;
inline constexpr int kExitNotFound = 127;

// Does not return if the program died by a signal: it dies by the same one.
int RunVerb(const std::vector<std::string>& words);
int ReportVerb(const std::vector<std::string>& words);
int DiffVerb(const std::vector<std::string>& words);
int ExportVerb(const std::vector<std::string>& words);
int DoctorVerb(const std::vector<std::string>& words);

// Prints the folder of the CMake package.
int CmakeDirVerb();

// What the library runs when the program asks it for findings or holders.
int AnswerVerb(const std::vector<std::string>& words);

// The native program that `doctor` watches: it holds one buffer twice.
inline constexpr const char* kProbeVerb = "doctor-probe";
int ProbeVerb();

}  // namespace whoholds::cli
