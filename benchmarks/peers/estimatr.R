# Rscript estimatr.R FILE FORMULA REPEAT
# Prints the best time of a fit with CR2 errors by the column `state`, then the slopes' p-values.
suppressMessages(library(estimatr))
arguments <- commandArgs(TRUE)
data <- data.table::fread(arguments[1])
seconds <- Inf
for (run in seq_len(as.integer(arguments[3]))) {
  start <- Sys.time()
  fit <- lm_robust(as.formula(arguments[2]), data, clusters = state, se_type = "CR2")
  seconds <- min(seconds, as.numeric(Sys.time() - start, units = "secs"))
}
cat(seconds, format(fit$p.value[-1], digits = 15))
