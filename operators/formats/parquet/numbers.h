/* The numbers that Parquet's specification gives to its choices, and to the fields of its structs.
 *
 *     "PAR1", row groups, the footer, the footer's size in four bytes, "PAR1"
 *
 * A row group has a chunk for each leaf of the schema, and a chunk is a run of pages. */
#pragma once

#define PARQUET_MAGIC "PAR1"

enum physical {
    PHYSICAL_BOOLEAN,
    PHYSICAL_INT32,
    PHYSICAL_INT64,
    PHYSICAL_INT96,
    PHYSICAL_FLOAT,
    PHYSICAL_DOUBLE,
    PHYSICAL_BYTES,
    PHYSICAL_FIXED,
};

enum repetition { REQUIRED, OPTIONAL, REPEATED };

enum logical {
    LOGICAL_STRING = 1,
    LOGICAL_MAP,
    LOGICAL_LIST,
    LOGICAL_ENUM,
    LOGICAL_DECIMAL,
    LOGICAL_DATE,
    LOGICAL_TIME,
    LOGICAL_TIMESTAMP,
    LOGICAL_INTEGER = 10,
    LOGICAL_NULL,
    LOGICAL_JSON,
    LOGICAL_UUID = 14,
    LOGICAL_HALF,
};

/* What older readers and writers have in place of those. */
enum converted {
    CONVERTED_STRING,
    CONVERTED_MAP,
    CONVERTED_ENTRIES,
    CONVERTED_LIST,
    CONVERTED_ENUM,
    CONVERTED_DECIMAL,
    CONVERTED_DATE,
    CONVERTED_TIME_MILLIS,
    CONVERTED_TIME_MICROS,
    CONVERTED_TIMESTAMP_MILLIS,
    CONVERTED_TIMESTAMP_MICROS,
    CONVERTED_UINT8,
    CONVERTED_INT8 = 15,
    CONVERTED_JSON = 19,
};

enum encoding {
    ENCODING_PLAIN,
    ENCODING_OLD_DICTIONARY = 2,
    ENCODING_RUNS,
    ENCODING_DELTAS = 5,
    ENCODING_DELTA_LENGTHS,
    ENCODING_DELTA_BYTES,
    ENCODING_DICTIONARY,
    ENCODING_SPLIT_BYTES,
};

enum page_kind { PAGE_DATA, PAGE_DICTIONARY = 2, PAGE_DATA_V2 };

enum {
    FOOTER_VERSION = 1,
    FOOTER_SCHEMA,
    FOOTER_ROWS,
    FOOTER_GROUPS,
    FOOTER_WRITER = 6,
    FOOTER_ORDERS,
    FOOTER_ENCRYPTION
};
enum {
    ELEMENT_PHYSICAL = 1,
    ELEMENT_WIDTH,
    ELEMENT_REPETITION,
    ELEMENT_NAME,
    ELEMENT_CHILDREN,
    ELEMENT_CONVERTED,
    ELEMENT_SCALE,
    ELEMENT_PRECISION,
    ELEMENT_LOGICAL = 10,
};
enum { GROUP_CHUNKS = 1, GROUP_UNPACKED_BYTES, GROUP_ROWS };
enum { CHUNK_PATH = 1, CHUNK_OFFSET, CHUNK_META };
enum {
    META_PHYSICAL = 1,
    META_ENCODINGS,
    META_PATH,
    META_CODEC,
    META_VALUES,
    META_UNPACKED_BYTES,
    META_STORED_BYTES,
    META_DATA_OFFSET = 9,
    META_DICTIONARY_OFFSET = 11,
    META_STATISTICS,
};
enum {
    STATISTICS_OLD_MOST = 1,
    STATISTICS_OLD_LEAST,
    STATISTICS_NULLS,
    STATISTICS_MOST = 5,
    STATISTICS_LEAST
};
/* The header of each kind of page is the field HEADER_KINDS plus that kind. */
enum { HEADER_KIND = 1, HEADER_UNPACKED_BYTES, HEADER_STORED_BYTES, HEADER_CHECKSUM, HEADER_KINDS };
enum { DATA_VALUES = 1, DATA_ENCODING, DATA_DEFINITION_ENCODING, DATA_REPETITION_ENCODING };
enum { V2_ENCODING = 4, V2_DEFINITION_BYTES, V2_REPETITION_BYTES, V2_IS_COMPRESSED };

#define PARQUET_CODECS                                                                             \
    {                                                                                              \
        COMPRESSION_NONE, COMPRESSION_SNAPPY, COMPRESSION_GZIP, -1, COMPRESSION_BROTLI,            \
            COMPRESSION_HADOOP_LZ4, COMPRESSION_ZSTD, COMPRESSION_LZ4                              \
    }
