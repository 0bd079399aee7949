// Memory instructions: where each lane's address points, and how the data lies in the registers.
#include "access.h"

namespace {

const Operand& operand_in(const Instruction& instruction, Slot slot) { return instruction.src[int(slot)]; }

// A buffer resource, from its four scalar registers.
struct Descriptor {
  u64 base;
  u32 stride;
  u32 records;
  bool swizzled;
  bool adds_lane;  // ADD_TID_ENABLE

  Descriptor(const u32* words)
      : base(words[0] | (u64(bits_at(words[1], 15, 0)) << 32)),
        stride(bits_at(words[1], 29, 16)),
        records(words[2]),
        swizzled(has_bit(words[1], 31)),
        adds_lane(has_bit(words[3], 23)) {}
};

// --- Addresses ---

// Sets each lane's `room` to the bytes between its address and the buffer's end, which every offset counts towards.
// Leaves the lanes that fit in `access.lanes`, and returns those of which only the first words fit.
u64 locate_in_buffer(Wave& wave, const Instruction& instruction, Access& access, Row& room) {
  const Operand& address = operand_in(instruction, Slot::address);
  Descriptor buffer(wave.s + operand_in(instruction, Slot::base).index);
  if (buffer.swizzled || buffer.adds_lane) {
    report(wave, instruction, Problem::unsupported);
    access.lanes = 0;
  }
  // The address operand has an index, an offset, both or neither. The mask clears an offset that it lacks.
  int index_registers = instruction.has_index ? 1 : 0;
  const Row& indices = wave.v[address.index];
  const Row& offsets = wave.v[address.count > 1 ? address.index + 1 : address.index];
  u32 offset_mask = address.count > index_registers ? ~0u : 0;
  u32 scalar_offset = wave.read(operand_in(instruction, Slot::offset));
  u32 end = buffer.records - min(buffer.records, scalar_offset);
  bool structured = instruction.has_index && buffer.stride;
  u64 start = buffer.base + scalar_offset;
  u32 fixed_offset = instruction.offset;
  Lanes<u32> within = (bit_cast<Lanes<u32>>(offsets) & offset_mask) + fixed_offset;
  Lanes<u64> addresses = start + __builtin_convertvector(within, Lanes<u64>);
  if (structured) {
    Lanes<u32> records = bit_cast<Lanes<u32>>(indices);
    addresses += __builtin_convertvector(records, Lanes<u64>) * buffer.stride;
    room = bit_cast<Row>(records < buffer.records ? Lanes<u32>(sizeof(Bytes)) : 0);
  } else {
    room = bit_cast<Row>(within < end ? end - within : 0);
  }
  __builtin_memcpy(access.address, &addresses, sizeof(addresses));
  u64 whole = mask_of(bit_cast<Lanes<u32>>(room) >= access.size);
  u64 some = mask_of(bit_cast<Lanes<u32>>(room) >= 4);
  u64 partial = access.lanes & some & ~whole;
  access.lanes &= whole;
  return partial;
}

// A scalar instruction has one lane for each piece of `access.size` bytes. Pieces beyond a buffer's end are left out.
void locate_scalars(Wave& wave, const Instruction& instruction, Access& access) {
  const Operand& base = operand_in(instruction, Slot::base);
  u64 offset = instruction.offset + wave.read(operand_in(instruction, Slot::offset));
  u64 start = wave.pair(base.index);
  bool in_buffer = base.count == 4;
  u64 end = 0;
  if (in_buffer) {
    Descriptor buffer(wave.s + base.index);
    start = buffer.base;
    end = u64(buffer.records) * max(buffer.stride, 1u);
  }
  EACH_LANE_OF (access.lanes) {
    access.address[lane] = ((start + offset) & ~3ull) + access.size * lane;
    if (in_buffer && offset + access.size * lane >= end) {
      access.data[lane] = 0;
      access.lanes &= ~(1ull << lane);
    }
  }
}

// Sets the addresses of a global, flat, scratch or LDS instruction. One for LDS that has no address is an `addtid`.
void locate(Wave& wave, const Instruction& instruction, Access& access, i64 offset) {
  const Operand& address = operand_in(instruction, Slot::address);
  const Row* rows = wave.v + address.index;
  u64 base = wave.read(operand_in(instruction, Slot::base)) + offset;
  if (address.count == 2) {
    EACH_LANE_AT_ONCE {
      access.address[lane] = base + View<u64>{rows}[lane];
    }
  } else if (address.count) {
    EACH_LANE_AT_ONCE {
      access.address[lane] = base + rows[0][lane];
    }
  } else if (instruction.space == Space::lds) {
    EACH_LANE {
      access.address[lane] = base + (wave.s[m0] & 0xFFFF) + 4 * lane;
    }
  } else {
    EACH_LANE {
      access.address[lane] = base;
    }
  }
}

// --- Between an Access and memory ---

void transfer_scratch(Wave& wave, const Instruction& instruction, Access& access, Action action, Update update) {
  u64 size = wave.group->launch->scratch_bytes;
  u64 bytes = access.size * __builtin_popcountll(access.lanes);
  wave.tally->bytes += bytes;
  wave.tally->lines += (bytes + line_bytes - 1) / line_bytes;  // The chip interleaves the lanes' words.
  trace_scratch(wave, access);
  EACH_LANE_OF (access.lanes) {
    u64 address = u32(access.address[lane]);
    u8* at = wave.scratch + lane * size + address;
    if (address + access.size > size) {
      Problem problem = action == Action::load ? Problem::scratch_load_outside : Problem::scratch_store_outside;
      report(wave, instruction, problem, lane, address);
      access.data[lane] = poison;
    } else if (action == Action::store) {
      __builtin_memcpy(at, access.data + lane, access.size);
    } else {
      __builtin_memcpy(access.data + lane, at, access.size);
      if (update) {
        update(wave, instruction, at, lane);
      }
    }
  }
}

void transfer_lds(Wave& wave, const Instruction& instruction, Access& access, Action action, Update update) {
  if (action == Action::load) {
    read_lds(wave, instruction, access);
  } else if (action == Action::store) {
    write_lds(wave, instruction, access);
  } else {
    update_lds(wave, instruction, access, update);
  }
}

void transfer_global(Wave& wave, const Instruction& instruction, Access& access, Action action, Update update) {
  if (action == Action::load) {
    read_global(wave, instruction, access);
  } else if (action == Action::store) {
    write_global(wave, instruction, access);
  } else {
    update_global(wave, instruction, access, update);
  }
}

// Carries out an access whose addresses are set, and all lie in one space.
void transfer_in(Space space, Wave& wave, const Instruction& instruction, Access& access, Action action,
                 Update update) {
  if (!access.lanes) {
    return;
  }
  if (space == Space::scratch) {
    transfer_scratch(wave, instruction, access, action, update);
  } else if (space == Space::lds) {
    transfer_lds(wave, instruction, access, action, update);
  } else {
    transfer_global(wave, instruction, access, action, update);
  }
}

// A buffer's range is checked word by word, but for an atomic as a whole. What lies beyond it reads 0.
void transfer_buffer(Wave& wave, const Instruction& instruction, Access& access, Action action, Update update) {
  Row room;
  u32 size = access.size;
  u64 active = access.lanes;
  u64 partial = locate_in_buffer(wave, instruction, access, room);
  if (action != Action::store) {
    EACH_LANE_OF (active & ~access.lanes) {
      access.data[lane] = 0;
    }
  }
  transfer_in(Space::global, wave, instruction, access, action, update);
  if (action == Action::update) {
    return;
  }
  EACH_LANE_OF (partial) {
    access.lanes = 1ull << lane;
    access.size = room[lane] & ~3;
    transfer_in(Space::global, wave, instruction, access, action, update);
  }
  access.size = size;
}

// The upper half of a flat address says which memory it is in.
void transfer_flat(Wave& wave, const Instruction& instruction, Access& access, Action action, Update update) {
  u64 active = access.lanes;
  u64 shared = 0;
  u64 scratch = 0;
  EACH_LANE {
    shared |= u64((access.address[lane] >> 32) == shared_aperture) << lane;
  }
  EACH_LANE {
    scratch |= u64((access.address[lane] >> 32) == private_aperture) << lane;
  }
  access.lanes = active & shared;
  transfer_in(Space::lds, wave, instruction, access, action, update);
  access.lanes = active & scratch;
  transfer_in(Space::scratch, wave, instruction, access, action, update);
  access.lanes = active & ~shared & ~scratch;
  transfer_in(Space::global, wave, instruction, access, action, update);
}

// Whether a wave may be waiting for what this access reads to change.
bool may_be_waiting(const Instruction& instruction, const Access& access, Action action) {
  if (action == Action::update) {
    return instruction.dst.count;
  }
  if (action == Action::store || instruction.purpose == Purpose::guess) {
    return false;
  }
  return instruction.purpose != Purpose::data || (instruction.coherent && is_one_word(access));
}

// Works out the addresses of these lanes, and carries out the access.
void transfer_lanes(u64 lanes, Wave& wave, const Instruction& instruction, Access& access, Action action, i32 offset,
                    Update update = nullptr) {
  access.lanes = lanes;
  if (instruction.space == Space::buffer) {
    transfer_buffer(wave, instruction, access, action, update);
  } else if (instruction.space == Space::constant) {
    locate_scalars(wave, instruction, access);
    transfer_in(Space::global, wave, instruction, access, action, update);
  } else if (instruction.space == Space::flat) {
    locate(wave, instruction, access, offset);
    transfer_flat(wave, instruction, access, action, update);
  } else {
    locate(wave, instruction, access, offset);
    transfer_in(instruction.space, wave, instruction, access, action, update);
  }
  access.lanes = lanes;
  if (lanes && may_be_waiting(instruction, access, action)) {
    int lane = __builtin_ctzll(lanes);
    u64 value = bit_field(bit_cast<Pair<u64>>(access.data[lane]).low, 0, 8 * access.size);
    note_poll(wave, instruction, access.address[lane], value);
  }
}

// As transfer_lanes, for the active lanes.
void transfer(Wave& wave, const Instruction& instruction, Access& access, Action action, i32 offset,
              Update update = nullptr) {
  transfer_lanes(wave.active(), wave, instruction, access, action, offset, update);
}

// --- Between an Access and the registers ---

u32 word_of(const Access& access, int lane, int word) { return bit_cast<Vector<u32, 4>>(access.data[lane])[word]; }

// Returns the even or the odd words of two rows, in order.
template <int odd, int... lane>
Row alternate_words(const Row& first, const Row& second, Indices<int, lane...>) {
  return bit_cast<Row>(
      __builtin_shufflevector(bit_cast<Lanes<u32>>(first), bit_cast<Lanes<u32>>(second), (2 * lane + odd)...));
}

// Returns one word of every lane's data.
template <int word>
Row row_of_word(const Access& access) {
  const Row* data = (const Row*)access.data;
  constexpr UpTo<lane_count> all;
  Row first_half = alternate_words<word % 2>(data[0], data[1], all);
  Row second_half = alternate_words<word % 2>(data[2], data[3], all);
  return alternate_words<word / 2>(first_half, second_half, all);
}

void to_registers(Wave& wave, const Access& access, int index) {
  const Row rows[] = {row_of_word<0>(access), row_of_word<1>(access), row_of_word<2>(access), row_of_word<3>(access)};
  for (u32 word = 0; word < (access.size + 3) / 4; ++word) {
    if (access.lanes == all_lanes) {
      wave.v[index + word] = rows[word];
    } else {
      write_row(wave.v[index + word], rows[word], access.lanes);
    }
  }
}

// Every lane gets four words. Those beyond the access's size repeat its last one.
void from_registers(Wave& wave, Access& access, int index, int shift = 0) {
  int last = (access.size - 1) / 4;
  const Row* rows[] = {wave.v + index, wave.v + index + min(1, last), wave.v + index + min(2, last),
                       wave.v + index + last};
  u32* words = (u32*)access.data;
  EACH_LANE_AT_ONCE {
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      words[4 * lane + word] = (*rows[word])[lane] >> shift;
    }
  }
}

// A load into LDS lands at M0, with a place of 4 or 16 bytes for each lane.
void deliver(Wave& wave, const Instruction& instruction, Access& access) {
  if (!instruction.to_lds) {
    return to_registers(wave, access, instruction.dst.index);
  }
  access.size = max(access.size, 4u);
  u32 first = wave.s[m0] + instruction.offset;
  u32 step = access.size > 4 ? 16 : 4;
  EACH_LANE {
    access.address[lane] = first + step * lane;
  }
  write_lds(wave, instruction, access);
}

// --- Handlers ---

template <int size>
void load(Wave& wave, const Instruction& instruction) {
  Access access;
  access.size = size;
  transfer(wave, instruction, access, Action::load, instruction.offset);
  deliver(wave, instruction, access);
}

// Loads a T, extends it to Wide and puts it at bit `shift`. With ECC on, as on an MI355X, a 16-bit load clears the
// other half of its register.
template <class T, class Wide = u32, int shift = 0>
void load_narrow(Wave& wave, const Instruction& instruction) {
  Access access;
  access.size = sizeof(T);
  transfer(wave, instruction, access, Action::load, instruction.offset);
  EACH_LANE {
    ((u32*)access.data)[4 * lane] = u32(Wide(T(word_of(access, lane, 0)))) << shift;
  }
  deliver(wave, instruction, access);
}

template <int size, int shift = 0>
void store(Wave& wave, const Instruction& instruction) {
  Access access;
  access.size = size;
  from_registers(wave, access, operand_in(instruction, Slot::data).index, shift);
  transfer(wave, instruction, access, Action::store, instruction.offset);
}

// ds_read2 and ds_write2 have two offsets, which count in units of `stride` values.
template <int size, int stride>
void load_two(Wave& wave, const Instruction& instruction) {
  Access first;
  Access second;
  first.size = size;
  second.size = size;
  transfer(wave, instruction, first, Action::load, instruction.offset * size * stride);
  transfer(wave, instruction, second, Action::load, instruction.offset1 * size * stride);
  to_registers(wave, first, instruction.dst.index);
  to_registers(wave, second, instruction.dst.index + size / 4);
}

template <int size, int stride>
void store_two(Wave& wave, const Instruction& instruction) {
  Access access;
  access.size = size;
  from_registers(wave, access, operand_in(instruction, Slot::data1).index);
  transfer(wave, instruction, access, Action::store, instruction.offset1 * size * stride);
  from_registers(wave, access, operand_in(instruction, Slot::data).index);
  transfer(wave, instruction, access, Action::store, instruction.offset * size * stride);
}

// Each 16 lanes read a matrix of 16 columns, row by row, and each of them gets one column.
template <int size, int bits>
void load_transposed(Wave& wave, const Instruction& instruction) {
  constexpr int columns = 16;
  constexpr int count = 8 * size / bits;  // the elements that a lane reads, and the rows of the matrix
  constexpr u32 element_mask = (1 << bits) - 1;
  Access read;
  Access result;
  read.size = size;
  result.size = size;
  EACH_LANE {
    read.data[lane] = poison;
  }
  transfer(wave, instruction, read, Action::load, instruction.offset);
  EACH_LANE {
    long first_lane = lane / columns * columns;
    u128 column = 0;
    for (int row = 0; row < count; ++row) {
      int element = columns * row + lane % columns;
      u128 holder = bit_cast<u128>(read.data[first_lane + element / count]);
      u128 value = (holder >> (element % count * bits)) & element_mask;
      column |= value << (row * bits);
    }
    result.data[lane] = bit_cast<Bytes>(column);
  }
  result.lanes = read.lanes;
  to_registers(wave, result, instruction.dst.index);
}

// Applies f(old, data, second data). Memory's compare-and-swap has both in one operand, and LDS's has two.
template <class T, auto f>
void update_value(Wave& wave, const Instruction& instruction, u8* at, int lane) {
  const Operand& data = operand_in(instruction, Slot::data);
  const Operand& data1 = operand_in(instruction, Slot::data1);
  auto operand = [&](int index) {
    if (data.file == File::vector) {
      return View<T>{wave.v + index}[lane];
    }
    T value;
    __builtin_memcpy(&value, wave.s + index, sizeof(T));
    return value;
  };
  T value;
  __builtin_memcpy(&value, at, sizeof(T));
  if constexpr (requires { f(value, value); }) {
    value = f(value, operand(data.index));
  } else {
    int second = data1.count ? data1.index : data.index + sizeof(T) / 4;
    value = f(value, operand(data.index), operand(second));
  }
  __builtin_memcpy(at, &value, sizeof(T));
}

template <class T, auto f>
void atomic(Wave& wave, const Instruction& instruction) {
  Access access;
  access.size = sizeof(T);
  if (instruction.space == Space::constant) {
    transfer_lanes(1, wave, instruction, access, Action::update, 0, update_value<T, f>);
    wave.write(instruction.dst, bit_cast<Pair<u64>>(access.data[0]).low);
  } else {
    transfer(wave, instruction, access, Action::update, instruction.offset, update_value<T, f>);
    if (instruction.dst.count) {
      to_registers(wave, access, instruction.dst.index);
    }
  }
}

void load_scalars(Wave& wave, const Instruction& instruction) {
  const Operand& data = instruction.dst;
  Access access;
  access.size = 4;
  transfer_lanes(~(all_lanes << data.count), wave, instruction, access, Action::load, 0);
  for (int word = 0; word < data.count; ++word) {
    wave.s[data.index + word] = word_of(access, word, 0);
  }
}

// Without glc the words stay in the scalar cache, and only s_dcache_wb passes them on.
void store_scalars(Wave& wave, const Instruction& instruction) {
  const Operand& data = operand_in(instruction, Slot::data);
  Access access;
  access.size = 4;
  for (int word = 0; word < data.count; ++word) {
    __builtin_memcpy(access.data + word, wave.s + data.index + word, 4);
  }
  transfer_lanes(~(all_lanes << data.count), wave, instruction, access, Action::store, 0);
  if (!instruction.coherent && !wave.cached_scalar_store) {
    wave.cached_scalar_store = &instruction;
  }
}

// --- Names ---

// Defines an atomic under its name in memory and its name in LDS. An empty name means that there is no such form.
template <class T, auto f>
void define_atomic(const char* in_memory, const char* in_lds) {
  if (sizeof(T) == 8 && __is_integral(T)) {
    define("{global,flat,buffer,s,s_buffer}_atomic_*_x2", atomic<T, f>, in_memory);
  } else {
    define("{global,flat,buffer,s,s_buffer}_atomic_*", atomic<T, f>, in_memory);
  }

  constexpr bool is_pair = __is_class(T);
  if (is_pair) {
    define("ds_*16", atomic<T, f>, in_lds);
  } else if (sizeof(T) == 4) {
    define("ds_*32", atomic<T, f>, in_lds);
  } else {
    define("ds_*64", atomic<T, f>, in_lds);
  }
}

template <class U, class I>
void define_integer_atomics() {
  define_atomic<U, [](U old, U x) { return old + x; }>("add", "add{,_rtn}_u");
  define_atomic<U, [](U old, U x) { return old - x; }>("sub", "sub{,_rtn}_u");
  define_atomic<U, [](U old, U x) { return x - old; }>("rsub", "rsub{,_rtn}_u");
  define_atomic<U, [](U old, U x) { return old >= x ? 0 : old + 1; }>("inc", "inc{,_rtn}_u");
  define_atomic<U, [](U old, U x) { return old == 0 || old > x ? x : old - 1; }>("dec", "dec{,_rtn}_u");
  define_atomic<U, [](U old, U x) { return old & x; }>("and", "and{,_rtn}_b");
  define_atomic<U, [](U old, U x) { return old | x; }>("or", "or{,_rtn}_b");
  define_atomic<U, [](U old, U x) { return old ^ x; }>("xor", "xor{,_rtn}_b");
  define_atomic<U, [](U, U x) { return x; }>("swap", "wrxchg_rtn_b");
  define_atomic<U, min<U>>("umin", "min{,_rtn}_u");
  define_atomic<U, max<U>>("umax", "max{,_rtn}_u");
  define_atomic<I, min<I>>("smin", "min{,_rtn}_i");
  define_atomic<I, max<I>>("smax", "max{,_rtn}_i");
  define_atomic<U, [](U old, U x, U expected) { return old == expected ? x : old; }>("cmpswap", "");
  define_atomic<U, [](U old, U expected, U x) { return old == expected ? x : old; }>("", "cmpst{,_rtn}_b");
  define_atomic<U, [](U old, U mask, U x) { return (old & ~mask) | x; }>("", "mskor{,_rtn}_b");
}

template <class T>
void define_float_atomics(const char* add_name, const char* min_name, const char* max_name) {
  define_atomic<T, [](T old, T x) { return old + x; }>(add_name, "add{,_rtn}_f");
  define_atomic<T, [](T old, T x) { return x < old ? x : old; }>(min_name, "min{,_rtn}_f");
  define_atomic<T, [](T old, T x) { return x > old ? x : old; }>(max_name, "max{,_rtn}_f");
}

template <class T>
Pair<T> add_pairs(Pair<T> old, Pair<T> x) {
  return {old.low + x.low, old.high + x.high};
}

// Defines a load or a store under its name in memory and its name in LDS.
void define_move(const char* in_memory, const char* in_lds, Handler run) {
  define("{global,flat,scratch,buffer}_*", run, in_memory);
  define("ds_*", run, in_lds);
}

}  // namespace

void define_memory() {
  define("s{,_buffer}_load_dword{,x2,x4,x8,x16}", load_scalars);
  define("s{,_buffer}_store_dword{,x2,x4}", store_scalars);
  define_move("load{,_lds}_ubyte", "read_u8", load_narrow<u8>);
  define_move("load{,_lds}_sbyte", "read_i8", load_narrow<i8>);
  define_move("load{,_lds}_ushort", "read_u16", load_narrow<u16>);
  define_move("load{,_lds}_sshort", "read_i16", load_narrow<i16>);
  define_move("load_ubyte_d16", "read_u8_d16", load_narrow<u8, u16>);
  define_move("load_sbyte_d16", "read_i8_d16", load_narrow<i8, u16>);
  define_move("load_short_d16", "read_u16_d16", load_narrow<u16, u16>);
  define_move("load_ubyte_d16_hi", "read_u8_d16_hi", load_narrow<u8, u16, 16>);
  define_move("load_sbyte_d16_hi", "read_i8_d16_hi", load_narrow<i8, u16, 16>);
  define_move("load_short_d16_hi", "read_u16_d16_hi", load_narrow<u16, u16, 16>);
  define_move("load{,_lds}_dword", "read{,_addtid}_b32", load<4>);
  define_move("load_dwordx2", "read_b64", load<8>);
  define_move("load{,_lds}_dwordx3", "read_b96", load<12>);
  define_move("load{,_lds}_dwordx4", "read_b128", load<16>);
  define_move("store_byte", "write_b8", store<1>);
  define_move("store_short", "write_b16", store<2>);
  define_move("store_byte_d16_hi", "write_b8_d16_hi", store<1, 16>);
  define_move("store_short_d16_hi", "write_b16_d16_hi", store<2, 16>);
  define_move("store_dword", "write{,_addtid}_b32", store<4>);
  define_move("store_dwordx2", "write_b64", store<8>);
  define_move("store_dwordx3", "write_b96", store<12>);
  define_move("store_dwordx4", "write_b128", store<16>);
  define("ds_read2_b32", load_two<4, 1>);
  define("ds_read2st64_b32", load_two<4, 64>);
  define("ds_read2_b64", load_two<8, 1>);
  define("ds_read2st64_b64", load_two<8, 64>);
  define("ds_write2_b32", store_two<4, 1>);
  define("ds_write2st64_b32", store_two<4, 64>);
  define("ds_write2_b64", store_two<8, 1>);
  define("ds_write2st64_b64", store_two<8, 64>);
  define("ds_read_b64_tr_b4", load_transposed<8, 4>);
  define("ds_read_b96_tr_b6", load_transposed<12, 6>);
  define("ds_read_b64_tr_b8", load_transposed<8, 8>);
  define("ds_read_b64_tr_b16", load_transposed<8, 16>);
  define_integer_atomics<u32, i32>();
  define_integer_atomics<u64, i64>();
  define_float_atomics<float>("add_f32", "", "");
  define_float_atomics<double>("add_f64", "min_f64", "max_f64");
  define_atomic<Pair<F16>, add_pairs<F16>>("pk_add_f16", "pk_add{,_rtn}_f");
  define_atomic<Pair<BF16>, add_pairs<BF16>>("pk_add_bf16", "pk_add{,_rtn}_bf");
}
