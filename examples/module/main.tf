# A module that needs no provider and no cloud: `terraform_data` only keeps its input in the state.
variable "size" {
  type = number
}

resource "terraform_data" "database" {
  input = { host = "db.example.com", size = var.size }
}

output "host" {
  value = terraform_data.database.output.host
}
