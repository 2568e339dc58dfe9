// Where the delta rule finds a token's inputs: in the row chunk's `values`, or in a state's
// journal. `head` counts from the bound part of the states.
FN int matrix_at(int state, int head) { return (state * op.part_heads + head) * op.head_words; }

FN int entry_at(int state, int head, int position) {
  return matrix_at(state, head) + op.key_size * op.value_size +
         position % kPage * (op.key_size + op.value_size + 2);
}

// The result counts from the start of the queries or the keys.
FN int key_offset(int row, int head) {
  return row * op.key_stride + (op.first_head + head) / op.heads_per_key * op.key_size;
}

// Returns what the row's journal entry will hold at `index`.
FN float new_input(int row, int head, int index) {
  const int column = index - op.key_size;
  const int whole_head = op.first_head + head;
  int at = (column == op.value_size ? op.dt_at : op.beta_at) + row * op.head_stride +
           whole_head;
  if (column < op.value_size) {
    at = op.value_at + row * op.value_stride + whole_head * op.value_size + column;
  }
  if (column < 0) at = op.key_at + key_offset(row, head) + index;
  return values[at];
}
