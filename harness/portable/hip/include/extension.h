// This is read before every source of a torch extension, in place of torch's headers.
#pragma once

#include "hip.h"

// Sources count on the standard headers that torch's own bring along.
#include <atomic>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <set>
#include <sstream>
#include <unordered_map>
#include <unordered_set>

#include "torch/binding.h"
#include "torch/context.h"
#include "torch/dispatch.h"
