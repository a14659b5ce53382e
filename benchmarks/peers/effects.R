# Rscript effects.R FILE FORMULA BY
# Prints the better time of two calls of avg_slopes on a fit in memory, and then its estimates.
library(marginaleffects)
library(splines)
arguments <- commandArgs(TRUE)
data <- as.data.frame(data.table::fread(arguments[1], stringsAsFactors = TRUE))
fit <- lm(as.formula(arguments[2]), data)
by <- if (nzchar(arguments[3])) arguments[3] else TRUE
seconds <- replicate(2, system.time(found <<- avg_slopes(fit, by = by))[["elapsed"]])
cat(min(seconds), format(found$estimate, digits = 15))
