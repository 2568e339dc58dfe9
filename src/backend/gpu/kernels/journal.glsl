// Where linear attention finds a token's inputs: in the row chunk's `values`, or in a state's
// journal. `head` counts from the bound part of the states.
FN int matrix_at(int state, int head) { return (state * op.part_heads + head) * op.head_words; }

FN int entry_words() { return op.key_size + op.value_size + op.dts + 1; }

FN int entry_at(int state, int head, int position) {
  return matrix_at(state, head) + op.key_size * op.value_size + position % kPage * entry_words();
}

// The result counts from the start of the queries or the keys.
FN int key_offset(int row, int head) {
  return row * op.key_stride + (op.first_head + head) / op.heads_per_key * op.key_size;
}

// Returns what the row's journal entry will hold at `index`.
FN float new_input(int row, int head, int index) {
  const int column = index - op.key_size;
  const int whole_head = op.first_head + head;
  const int gate = column - op.value_size;
  if (gate >= 0 && (gate < op.dts ? op.dt_at : op.beta_at) < 0) return 0.0f;
  int at = gate < op.dts ? op.dt_at + row * op.dt_stride + whole_head * op.dts + gate
                         : op.beta_at + row * op.beta_stride + whole_head;
  if (column < op.value_size) {
    at = op.value_at + row * op.value_stride + whole_head * op.value_size + column;
  }
  if (column < 0) at = op.key_at + key_offset(row, head) + index;
  return values[at];
}
