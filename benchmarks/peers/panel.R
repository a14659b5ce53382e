# Rscript panel.R FILE FORMULA CLUSTER REPEAT
# Prints a line once it is ready to fit, and then fixest's best time.
suppressMessages({
  library(data.table)
  library(fixest)
})
arguments <- commandArgs(TRUE)
setFixest_nthreads(0)
setFixest_notes(FALSE)
data <- fread(arguments[1])
covariance <- if (nzchar(arguments[3])) reformulate(arguments[3]) else "iid"
fit <- function(rows) feols(as.formula(arguments[2]), rows, vcov = covariance)
invisible(feols(mpg ~ wt | cyl + gear, mtcars, vcov = ~cyl))
cat("ready\n")
flush(stdout())
seconds <- replicate(as.integer(arguments[4]), {
  start <- Sys.time()
  fit(data)
  as.numeric(Sys.time() - start, units = "secs")
})
cat(min(seconds))
