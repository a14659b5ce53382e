# Rscript splines.R FILE FORMULA
# Prints the best time of three fits by lm, from the data in memory, and then the R².
library(splines)
arguments <- commandArgs(TRUE)
data <- data.table::fread(arguments[1])
seconds <- replicate(3, system.time(fit <<- lm(as.formula(arguments[2]), data))[["elapsed"]])
cat(min(seconds), format(summary(fit)$r.squared, digits = 15))
