// Turns a function of one lane's operands into a vector instruction. Its parameters' types say how to read the
// sources, in the order in which the assembly lists them, and its result's type how to write the destination.
#pragma once

#include "numbers.h"

// What a value is, as far as its modifiers care. `real` is float or double.
enum class Kind : u8 { integer, f16, bf16, real, mask, mixed };

// The size and kind of one lane's operand. A packed operand has two elements.
struct Shape {
  u8 bytes;
  u8 element_bytes;
  Kind kind;

  constexpr int rows() const { return (bytes + 3) / 4; }
};

// A parameter of this type gets the lane's number, and uses no source.
struct LaneId {
  u32 value;
};

// A parameter of this type gets MODE.FP16_OVFL, and uses no source.
struct Saturates {
  u32 value;
};

// A parameter of this type gets a float or either half of its source, as op_sel and op_sel_hi say.
struct Mixed {
  float value;
};

template <class T>
constexpr Kind kind_of() {
  if (__is_same(T, F16)) {
    return Kind::f16;
  }
  if (__is_same(T, BF16)) {
    return Kind::bf16;
  }
  if (__is_same(T, bool)) {
    return Kind::mask;
  }
  if (__is_same(T, Mixed)) {
    return Kind::mixed;
  }
  return __is_floating_point(T) ? Kind::real : Kind::integer;
}

template <class T>
constexpr Shape shape_of{sizeof(T), min<u8>(sizeof(T), 8), kind_of<T>()};
template <class T>
constexpr Shape shape_of<Pair<T>>{2 * sizeof(T), sizeof(T), kind_of<T>()};

// One value for each lane, for work that the compiler would not vectorise by itself.
template <class T>
using Lanes = Vector<T, lane_count>;

// Returns a mask of the lanes whose value is not 0.
template <class T>
u64 mask_of(const Lanes<T>& values) {
  return bit_cast<u64>(__builtin_convertvector(values, Lanes<bool>));
}

// operands.cpp

// Puts a source into `buffer`, with its modifiers applied.
void fetch(Wave&, const Instruction&, int source, Shape, Row* buffer);
// Applies the result's modifiers, and writes it to the enabled lanes of the destination.
void commit(Wave&, const Instruction&, Shape, Row* result);
// Writes one bit for each lane, as a comparison's result or as a carry.
void commit_flags(Wave&, const Instruction&, const Row& flags, bool is_compare);
// Copies the lanes of a mask.
void write_row(Row& to, const Row& from, u64 lanes);
// Returns the lane that `lane` reads under a DPP control, or a negative number if there is none.
int dpp_source(u32 control, int lane);

template <int N>
struct Words {
  u32 words[N];
};

// Registers, read as one T for each lane.
template <class T>
struct View {
  const Row* at;

  T operator[](long lane) const {
    if constexpr (__is_same(T, LaneId)) {
      return {u32(lane)};
    } else if constexpr (__is_same(T, bool)) {
      return at[0][lane];
    } else if constexpr (sizeof(T) == 1) {
      return bit_cast<T>(u8(at[0][lane]));
    } else if constexpr (sizeof(T) == 2) {
      return bit_cast<T>(u16(at[0][lane]));
    } else if constexpr (sizeof(T) == 4) {
      return bit_cast<T>(at[0][lane]);
    } else if constexpr (sizeof(T) == 8) {
      return bit_cast<T>(at[0][lane] | (u64(at[1][lane]) << 32));
    } else {
      Words<sizeof(T) / 4> value;
      for (u32 row = 0; row < sizeof(T) / 4; ++row) {
        value.words[row] = at[row][lane];
      }
      return bit_cast<T>(value);
    }
  }
};

// An instruction's source, with room for it where it is not simply a register.
template <class T>
struct Source : View<T> {
  Row buffer[shape_of<T>.rows()];

  Source(Wave& wave, const Instruction& instruction, int index) {
    const Operand& operand = instruction.src[index];
    this->at = buffer;
    if constexpr (__is_same(T, Saturates)) {
      EACH_LANE {
        buffer[0][lane] = (wave.mode & mode_saturates) != 0;
      }
    } else if constexpr (!__is_same(T, LaneId)) {
      bool is_plain = !instruction.modified || (is_word && !modifies_word(instruction, index));
      if (is_plain && operand.file == File::vector) {
        this->at = wave.v + operand.index;
      } else if (is_plain && is_word) {
        buffer[0] = bit_cast<Row>(Lanes<u32>(u32(wave.read(operand))));
      } else {
        fetch(wave, instruction, index, shape_of<T>, buffer);
      }
    }
  }

  // Single words without modifiers are so common that they have a short way around `fetch`.
  static constexpr Shape shape = shape_of<T>;
  static constexpr bool is_word = shape.bytes == 4 && shape.element_bytes == 4 && shape.kind != Kind::mixed;

  static bool modifies_word(const Instruction& instruction, int index) {
    const Operand& operand = instruction.src[index];
    bool moves = instruction.dpp && index == 0;
    return moves || instruction.flushes || operand.select < whole_dword || operand.absolute || operand.negate;
  }
};

// Writes one lane's value into as many registers as it takes.
template <class T>
void put(Row* rows, long lane, const T& value) {
  if constexpr (sizeof(T) == 1) {
    rows[0][lane] = bit_cast<u8>(value);
  } else if constexpr (sizeof(T) == 2) {
    rows[0][lane] = bit_cast<u16>(value);
  } else if constexpr (sizeof(T) == 4) {
    rows[0][lane] = bit_cast<u32>(value);
  } else if constexpr (sizeof(T) == 8) {
    rows[0][lane] = bit_cast<u64>(value);
    rows[1][lane] = bit_cast<u64>(value) >> 32;
  } else {
    for (u32 row = 0; row < sizeof(T) / 4; ++row) {
      rows[row][lane] = bit_cast<Words<sizeof(T) / 4>>(value).words[row];
    }
  }
}

// Whether `commit` would change a result of whole words.
inline bool modifies_result(const Instruction& instruction) {
  return instruction.clamp || instruction.omod || instruction.flushes || instruction.dst.select < whole_dword;
}

// As EACH_LANE, for a body in which no lane depends on another. The compiler may then use the host's vectors.
#define EACH_LANE_AT_ONCE _Pragma("clang loop vectorize(assume_safety) interleave(disable) unroll(disable)") EACH_LANE

// Calls f for each lane, and writes the results. A bool is a comparison's, and a Flagged value comes with a carry.
template <auto f, class... T>
[[gnu::flatten]] void apply(Wave& wave, const Instruction& instruction, View<T>... sources) {
  using Result = decltype(f(sources[0]...));
  if constexpr (__is_same(Result, bool)) {
    Row flags;
    EACH_LANE_AT_ONCE {
      flags[lane] = f(sources[lane]...);
    }
    commit_flags(wave, instruction, flags, true);
  } else if constexpr (requires(Result result) { result.flag; }) {
    constexpr Shape shape = shape_of<decltype(Result::value)>;
    Row values[shape.rows()];
    Row flags;
    EACH_LANE_AT_ONCE {
      auto [value, flag] = f(sources[lane]...);
      put(values, lane, value);
      flags[lane] = flag;
    }
    commit(wave, instruction, shape, values);
    commit_flags(wave, instruction, flags, false);
  } else {
    Row values[shape_of<Result>.rows()];
    bool is_plain = !instruction.modified || !modifies_result(instruction);
    bool direct = sizeof(Result) >= 4 && is_plain && wave.enabled == all_lanes;
    Row* to = direct ? wave.v + instruction.dst.index : values;
    EACH_LANE_AT_ONCE {
      put(to, lane, f(sources[lane]...));
    }
    if (!direct) {
      commit(wave, instruction, shape_of<Result>, values);
    }
  }
}

// These stand in for std::integer_sequence and std::make_integer_sequence.
template <class T, T... N>
struct Indices {};
template <int N>
using UpTo = __make_integer_seq<Indices, int, N>;

// A list of types, with the position of each.
template <class... T>
struct Types {
  using Positions = UpTo<sizeof...(T)>;
};

// The types of the parameters of a function or of a lambda. The `+` makes a function pointer of a lambda.
template <class Result, class... T>
Types<T...> parameter_types(Result (*)(T...));
template <auto f>
using Parameters = decltype(parameter_types(+f));

template <auto f, class... T, int... N>
void apply_to_sources(Wave& wave, const Instruction& instruction, Types<T...>, Indices<int, N...>) {
  apply<f, T...>(wave, instruction, Source<T>(wave, instruction, N)...);
}

// The handler of a vector instruction that computes `f` in each active lane.
template <auto f>
void lanes(Wave& wave, const Instruction& instruction) {
  wave.enabled = wave.active();
  apply_to_sources<f>(wave, instruction, Parameters<f>(), typename Parameters<f>::Positions());
}

// Returns a function that applies `f` to the low halves of its arguments, and to the high halves.
template <auto f, class... T>
constexpr auto on_pairs(Types<T...>) {
  return [](Pair<T>... x) { return Pair<decltype(f(x.low...))>{f(x.low...), f(x.high...)}; };
}

// The handler of a packed instruction that computes `f` on each half of its operands.
template <auto f>
constexpr Handler halves = lanes<on_pairs<f>(Parameters<f>())>;
