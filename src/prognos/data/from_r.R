# Run in R when reticulate imports prognos. Left alone, reticulate hands over a logical NA as FALSE
# and an integer NA as -2147483648, fails on a missing date, and drops what a pandas frame declares.
local({
  reticulate <- asNamespace("reticulate")

  with_missing_values <- function(column) {
    if (is.factor(column)) {
      if (anyNA(levels(column))) factor(column, levels(column), exclude = NA) else column
    } else if (inherits(column, "integer64")) {
      as.character(column)
    } else if (!anyNA(column)) {
      column
    } else if (inherits(column, "Date")) {
      format(column, "%Y-%m-%d")
    } else if (is.logical(column) || is.integer(column)) {
      as.double(column)
    } else {
      column
    }
  }

  # A registered method would not do: reticulate finds those of its own namespace first.
  around <- function(method, wrapper) {
    original <- reticulate[[method]]
    if (!is.null(original)) {
      utils::assignInNamespace(method, function(x, ...) wrapper(original, x, ...), "reticulate")
    }
  }

  around("r_to_py.data.frame", function(original, x, ...) {
    declared <- attr(x, "pandas.attrs")
    x <- as.data.frame(x)
    x[] <- lapply(x, with_missing_values)
    frame <- original(x, ...)
    if (!is.null(declared)) reticulate$py_set_attr(frame, "attrs", declared)
    frame
  })

  for (method in c("py_to_r.pandas.DataFrame", "py_to_r.pandas.core.frame.DataFrame")) {
    around(method, function(original, x) {
      declared <- reticulate$py_get_attr(x, "attrs")
      table <- original(x)
      if (reticulate$py_len(declared)) attr(table, "pandas.attrs") <- declared
      table
    })
  }

  # reticulate 1.46 does not know the text of pandas 3, which every table of results has.
  registerS3method("py_to_r", "pandas.arrays.ArrowStringArray", envir = reticulate, function(x) {
    cells <- reticulate$py_to_r(x$tolist())
    vapply(cells, function(cell) if (is.character(cell)) cell else NA_character_, "", USE.NAMES = FALSE)
  })
  NULL # the last value is sent to Python
})
