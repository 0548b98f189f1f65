// The sentences of findings, made from their causes and facts. They are not yet escaped.
#pragma once

#include "analysis/model.h"

namespace whoholds::report {

analysis::Words WordsOf(const analysis::Finding& finding);

}  // namespace whoholds::report
