# Rscript fixest.R FILE FORMULA VCOV [REPEAT]
# Prints the slopes' standard errors; with REPEAT, the best time of the fit alone comes first.
suppressMessages({
  library(data.table)
  library(fixest)
})
arguments <- commandArgs(TRUE)
setDTthreads(0)
setFixest_nthreads(0)
data <- fread(arguments[1])
covariance <- if (startsWith(arguments[3], "~")) as.formula(arguments[3]) else arguments[3]
errors <- function() se(feols(as.formula(arguments[2]), data, vcov = covariance))
found <- errors()
if (length(arguments) > 3) {
  seconds <- replicate(as.integer(arguments[4]), {
    start <- Sys.time()
    errors()
    as.numeric(Sys.time() - start, units = "secs")
  })
  cat(min(seconds), "")
}
cat(format(found[names(found) != "(Intercept)"], digits = 15))
