/* The matrix product A B. This file is included twice: with REAL as float, and as double.

   A block of B's columns is copied ("packed") into panels that are up to three vectors wide. Then
   TILE_ROWS rows of A are multiplied with each panel, and all the sums stay in registers. */

#ifndef VECTOR_BYTES /* the part that both types share */
#if defined __AVX512F__
#define VECTOR_BYTES 64
#elif defined __AVX__
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
#if defined __AVX512F__ || defined __aarch64__
#define TILE_ROWS 8 /* 24 sums in 32 registers */
#else
#define TILE_ROWS 4 /* 12 sums in 16 registers */
#endif
#define PACKED_BYTES (320 * 1024) /* a block of B must stay in the second-level cache */
#define WORTH_TWO_THREADS 400000  /* multiplications */
#define INLINE static inline __attribute__((always_inline))
#if defined __clang__
#define UNROLLED _Pragma("unroll")
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define UNROLLED _Pragma("GCC unroll 16")
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (Integers){__VA_ARGS__})
#endif

/* How a product is cut into parts for the threads. */
typedef struct {
    const Product *product;
    long row_blocks, column_blocks;
} Plan;

/* Where block i of n starts, if blocks start at multiples of `unit`. */
static long block_start(long i, long n, long length, long unit) {
    return i == 0 ? 0 : i == n ? length : divide_up(length, unit) * i / n * unit;
}

/* Three vectors are fastest, but two and two are faster than three and one. */
static long panel_vectors(long remaining) { return remaining == 4 ? 2 : min(remaining, 3); }

/* With one or two rows or columns, packing does not pay: each entry is a plain dot product. */
static int is_dot_products(const Product *p) {
    return p->a.column_stride == 1 && p->b.row_stride == 1 && min(p->rows, p->columns) <= 2;
}
#endif

#define LANES (VECTOR_BYTES / REAL_BYTES)
#define Vector NAME(Vector)
#define Integers NAME(Integers)
typedef INTEGER Integers __attribute__((vector_size(VECTOR_BYTES)));
typedef REAL Vector __attribute__((vector_size(VECTOR_BYTES), aligned(REAL_BYTES), may_alias));

/* The first halves of two vectors, or their second halves, with their entries taking turns. */
#define PAIR(i) i, i + LANES
#define PAIRS_2(i) PAIR(i), PAIR(i + 1)
#define PAIRS_4(i) PAIRS_2(i), PAIRS_2(i + 2)
#if LANES == 2
#define ZIP(a, b, from) SHUFFLE(a, b, PAIR(from))
#elif LANES == 4
#define ZIP(a, b, from) SHUFFLE(a, b, PAIRS_2(from))
#elif LANES == 8
#define ZIP(a, b, from) SHUFFLE(a, b, PAIRS_4(from))
#else
#define ZIP(a, b, from) SHUFFLE(a, b, PAIRS_4(from), PAIRS_4(from + 4))
#endif

/* Zipping the top half of a square with its bottom half, log2(LANES) times, transposes it. */
INLINE void NAME(transpose)(Vector rows[LANES]) {
    UNROLLED for (int round = 0; round < __builtin_ctz(LANES); round++) {
        Vector zipped[LANES];
        UNROLLED for (int i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = ZIP(rows[i], rows[i + LANES / 2], 0);
            zipped[2 * i + 1] = ZIP(rows[i], rows[i + LANES / 2], LANES / 2);
        }
        UNROLLED for (int i = 0; i < LANES; i++) rows[i] = zipped[i];
    }
}

/* Copy rows k to `stop` of up to LANES columns of B into one vector of each row of a panel. */
INLINE void NAME(pack_columns)(Vector *panel, long vectors, const REAL *b, const Product *p,
                               long k, long stop, long depth, long columns) {
    long down = p->b.row_stride, across = p->b.column_stride;
    if (across == 1) { /* a whole vector may be read wherever it ends inside the matrix */
        static const INTEGER lane[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
        Integers is_used = (Integers)*(const Vector *)lane < (INTEGER)columns;
        for (; k < stop && (columns == LANES || (depth - 1 - k) * down >= LANES); k++)
            panel[k * vectors] = (Vector)((Integers)*(const Vector *)(b + k * down) & is_used);
    } else if (down == 1)
        for (; k + LANES <= stop; k += LANES) {
            Vector square[LANES];
            UNROLLED for (int j = 0; j < LANES; j++)
                square[j] = *(const Vector *)(b + min(j, columns - 1) * across + k);
            NAME(transpose)(square);
            UNROLLED for (int i = 0; i < LANES; i++) panel[(k + i) * vectors] = square[i];
        }
    for (; k < stop; k++) {
        panel[k * vectors] = (Vector){0};
        for (long j = 0; j < columns; j++) panel[k * vectors][j] = b[k * down + j * across];
    }
}

/* Pack a block of B. If its rows lie along memory, it is best read a few whole rows at a time. */
static void NAME(pack)(Vector *packed, const REAL *b, const Product *p, long depth, long columns) {
    long vectors = divide_up(columns, LANES), rows = p->b.column_stride == 1 ? 16 : depth;
    for (long k = 0; k < depth; k += rows)
        for (long done = 0, n; (n = panel_vectors(vectors - done)); done += n)
            for (long j = 0, at = done * LANES; j < n; j++, at += LANES)
                NAME(pack_columns)(packed + done * depth + j, n, b + at * p->b.column_stride, p, k,
                                   min(k + rows, depth), depth, min(LANES, columns - at));
}

/* The innermost loop. `vectors` is a constant wherever this is inlined. */
INLINE void NAME(rows_times_panel)(REAL *tile, const REAL *const rows[TILE_ROWS], long across,
                                   const Vector *panel, long depth, int vectors) {
    Vector sums[TILE_ROWS][3];
    UNROLLED for (int i = 0; i < TILE_ROWS; i++)
        UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = (Vector){0};
    for (long k = 0; k < depth; k++, panel += vectors)
        UNROLLED for (int i = 0; i < TILE_ROWS; i++)
            UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] += rows[i][k * across] * panel[j];
    UNROLLED for (int i = 0; i < TILE_ROWS; i++)
        UNROLLED for (int j = 0; j < vectors; j++)
            ((Vector *)(tile + i * TILE_WIDTH))[j] = sums[i][j];
}

__attribute__((noinline))
static void NAME(rows_times_block)(REAL *tile, const REAL *a, long down, long across, long height,
                                   const Vector *packed, long depth, long vectors) {
    const REAL *rows[TILE_ROWS]; /* at the bottom edge, the last row is repeated */
    UNROLLED for (int i = 0; i < TILE_ROWS; i++) rows[i] = a + min(i, height - 1) * down;
    for (long n; (n = panel_vectors(vectors)); vectors -= n, tile += n * LANES, packed += n * depth)
        if (n == 3) NAME(rows_times_panel)(tile, rows, across, packed, depth, 3);
        else if (n == 2) NAME(rows_times_panel)(tile, rows, across, packed, depth, 2);
        else NAME(rows_times_panel)(tile, rows, across, packed, depth, 1);
}

static REAL NAME(dot)(const REAL *a, const REAL *b, long depth) {
    Vector sums[4] = {{0}};
    REAL total = 0;
    long k = 0;
    for (; k + 4 * LANES <= depth; k += 4 * LANES)
        UNROLLED for (int i = 0; i < 4; i++)
            sums[i] += ((const Vector *)(a + k))[i] * ((const Vector *)(b + k))[i];
    Vector sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (; k + LANES <= depth; k += LANES)
        sum += *(const Vector *)(a + k) * *(const Vector *)(b + k);
    for (; k < depth; k++) total += a[k] * b[k];
    UNROLLED for (int round = 0; round < __builtin_ctz(LANES); round++)
        sum = ZIP(sum, sum, 0) + ZIP(sum, sum, LANES / 2);
    return total + sum[0];
}

static void NAME(multiply_part)(const void *job, long part, char *scratch) {
    const Plan *plan = job;
    const Product *p = plan->product;
    long column_block = part % plan->column_blocks, row_block = part / plan->column_blocks;
    long matrix = row_block / plan->row_blocks;
    row_block %= plan->row_blocks;
    long top = block_start(row_block, plan->row_blocks, p->rows, TILE_ROWS);
    long bottom = block_start(row_block + 1, plan->row_blocks, p->rows, TILE_ROWS);
    long left = block_start(column_block, plan->column_blocks, p->columns, NARROWEST);
    long right = block_start(column_block + 1, plan->column_blocks, p->columns, NARROWEST);
    long vectors = divide_up(right - left, LANES);
    int by_dots = is_dot_products(p);

    REAL *tile = (REAL *)scratch, *packed_a = tile + TILE_ROWS * TILE_WIDTH;
    Vector *packed_b = (Vector *)(packed_a + TILE_ROWS * DEEPEST);
    for (long k = 0; k < p->depth; k += DEEPEST) {
        long depth = min(DEEPEST, p->depth - k);
        const REAL *a = p->a.entries, *b = p->b.entries;
        a += matrix * p->a.matrix_stride + k * p->a.column_stride;
        b += matrix * p->b.matrix_stride + k * p->b.row_stride;
        if (!by_dots) NAME(pack)(packed_b, b + left * p->b.column_stride, p, depth, right - left);

        for (long row = top; row < bottom; row += TILE_ROWS) {
            long height = min(TILE_ROWS, bottom - row);
            long down = p->a.row_stride, across = p->a.column_stride;
            const REAL *rows = a + row * down;
            if (down == 1 && height == TILE_ROWS && vectors > 3) { /* A is transposed: gather it */
                for (long i = 0; i < depth; i++) {
                    memcpy(packed_a + i * TILE_ROWS, rows + i * across, sizeof(REAL[TILE_ROWS]));
                    __builtin_prefetch(rows + i * across + 2 * TILE_ROWS);
                }
                rows = packed_a, across = TILE_ROWS;
            }
            if (by_dots)
                for (long j = left; j < right; j++)
                    for (long i = 0; i < height; i++)
                        tile[i * TILE_WIDTH + j - left] =
                            NAME(dot)(rows + i * down, b + j * p->b.column_stride, depth);
            else
                NAME(rows_times_block)(tile, rows, down, across, height, packed_b, depth, vectors);
            p->use_tile(p->arrays, &(Tile){tile, matrix, row, row + height, left, right});
        }
    }
}

static void NAME(multiply)(Call *call, const Product *p) {
    long units = divide_up(p->columns, NARROWEST);
    long widest = min(TILE_WIDTH, PACKED_BYTES / REAL_BYTES / min(p->depth, DEEPEST));
    Plan plan = {p, 1, divide_up(units, widest / NARROWEST)};
    long padded_rows = divide_up(p->rows, TILE_ROWS) * TILE_ROWS; /* few rows take as long */
    int is_large = p->count * padded_rows * p->depth * p->columns >= WORTH_TWO_THREADS;
    if (is_large && has_two_cores && p->count == 1) {
        /* If the threads split the rows, both must pack all of B. That pays only if it is cheap. */
        int is_cheap_to_pack = p->b.column_stride == 1 && p->rows >= 96;
        if (is_cheap_to_pack || units < 4) plan.row_blocks = p->rows > TILE_ROWS ? 2 : 1;
        else plan.column_blocks = min(units, plan.column_blocks + plan.column_blocks % 2);
    }
    long parts = p->count * plan.row_blocks * plan.column_blocks;
    share(NAME(multiply_part), &plan, parts, is_large, call->scratch);
}

#undef REAL
#undef INTEGER
#undef REAL_BYTES
#undef NAME
#undef ZIP
