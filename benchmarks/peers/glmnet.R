# Time glmnet on the problem that benchmarks/lasso.py left in a folder.
suppressMessages({library(glmnet); library(Matrix)})
folder <- commandArgs(TRUE)[1]
read <- function(name) {
  path <- file.path(folder, name)
  readBin(path, "double", file.size(path) / 8)
}
settings <- read("settings")
shape <- settings[1:2]
alpha <- settings[3]
relax <- settings[5] == 1
x <- if (file.exists(file.path(folder, "X"))) {
  matrix(read("X"), shape[1], shape[2])
} else {
  sparseMatrix(i = read("indices"), p = read("indptr"), x = read("data"), dims = shape, index1 = FALSE)
}
y <- read("y")
lams <- read("lams")
folds <- read("folds")
if (length(folds) == 0) glmnet.control(fdev = 0, devmax = 1)  # do not stop short of the grid's end

fit <- function() {
  if (length(folds) == 0) return(glmnet(x, y, alpha = alpha, lambda = lams, standardize = FALSE)$beta)
  if (relax) {
    curves <- cv.glmnet(x, y, alpha = alpha, foldid = folds + 1, relax = TRUE)$relaxed$statlist
    return(min(curves[[1]]$cvm))  # at gamma = 0, which is least squares
  }
  min(cv.glmnet(x, y, alpha = alpha, foldid = folds + 1)$cvm)
}
times <- c()
while (sum(times) < 0.3 || (length(times) < 2 && sum(times) < 1.5)) {
  start <- Sys.time()
  answer <- fit()
  times <- c(times, as.double(Sys.time() - start, units = "secs"))
}
writeBin(c(min(times), as.vector(as.matrix(answer))), file.path(folder, "result"))
