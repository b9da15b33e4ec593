# Run in R when reticulate imports prognos. Left alone, reticulate hands over a logical NA as FALSE,
# fails on a missing date, and drops what a pandas frame declares. Every package shares these
# conversions, so a column is changed only if reticulate would corrupt it or fail.
local({
  reticulate <- asNamespace("reticulate")

  with_missing_values <- function(column) {
    if (!is.null(dim(column))) {
      column
    } else if (is.factor(column) && anyNA(levels(column))) {
      factor(column, levels(column), exclude = NA)
    } else if (inherits(column, "integer64")) {
      as.character(column)
    } else if (inherits(column, "Date") && anyNA(column)) {
      format(column, "%Y-%m-%d")
    } else if (is.logical(column) && anyNA(column)) {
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
    columns <- lapply(x, with_missing_values)
    attributes(columns) <- attributes(x)
    attr(columns, "row.names") <- .row_names_info(x, 0L)
    frame <- original(columns, ...)
    if (is.null(declared)) return(frame)
    if (reticulate$py_is_null_xptr(declared)) {
      warning("What was declared of this table in Python was not saved with it. Declare it again.")
    } else {
      reticulate$py_set_attr(frame, "attrs", declared)
    }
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
  text <- "pandas.arrays.ArrowStringArray"
  if (is.null(utils::getS3method("py_to_r", text, optional = TRUE, envir = reticulate))) {
    registerS3method("py_to_r", text, envir = reticulate, function(x) {
      cells <- reticulate$py_to_r(x$tolist())
      vapply(cells, function(cell) if (is.character(cell)) cell else NA_character_, "", USE.NAMES = FALSE)
    })
  }
  NULL # the last value is sent to Python
})
